# Counts the words of a text and prints them, most frequent first.
#
#   squall run examples/wordcount.yaml -D file=$PWD/README.md
name: wordcount

spouts:
  - id: lines
    use: file
    with:
      path: ${file:-../LICENSE}
    parallelism: 2

bolts:
  - {id: split, use: split, parallelism: 2}
  - {id: count, use: count, parallelism: 2}
  - {id: rank, use: top, with: {by: count}}
  - {id: columns, use: select, with: {fields: [count, word]}}
  - {id: print, use: stdout}

streams:
  - {from: lines, to: split, grouping: {type: NONE}}
  - {from: split, to: count, grouping: {type: FIELDS, args: [word]}}
  - {from: count, to: rank}
  - {from: rank, to: columns}
  - {from: columns, to: print}
