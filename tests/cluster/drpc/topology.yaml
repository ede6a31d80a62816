name: lengths

spouts:
  - id: calls
    className: org.apache.storm.drpc.DRPCSpout
    constructorArgs: [word lengths]

bolts:
  - {id: measure, command: [python3, measure.py], fields: [length, return-info]}
  - {id: gather, use: drpc-gather, with: {field: length}, parallelism: 2}
  - {id: return, className: org.apache.storm.drpc.ReturnResults}

streams:
  - {from: calls, to: measure}
  - {from: measure, to: gather, grouping: {type: FIELDS, args: [return-info]}}
  - {from: calls, to: gather, grouping: {type: FIELDS, args: [return-info], streamId: gather-1}}
  - {from: gather, to: return}
