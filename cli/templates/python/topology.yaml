# squall run topology.yaml [-D file=FILE]
name: "new-job"

# Name a file of pip requirements here, and each host builds a virtualenv for the scripts.
# requirements: requirements.txt

spouts:
  - id: lines
    use: file
    with: {path: "${file:-input.txt}"}

bolts:
  - id: split
    command: [python3, split.py]
    fields: [word]
    stateful: false # it keeps nothing that a rollback could lose
    parallelism: 2
  - id: count
    use: count
  - id: rank
    use: top
    with: {by: count, limit: 20}
  - id: print
    use: stdout

streams:
  - {from: lines, to: split}
  - {from: split, to: count, grouping: {type: FIELDS, args: [word]}}
  - {from: count, to: rank}
  - {from: rank, to: print}
