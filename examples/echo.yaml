# A function that returns its arguments.
#
#   squall run examples/echo.yaml --ui
#   squall drpc --link LINK echo hello
name: echo

spouts:
  - {id: echo, use: drpc}

bolts:
  - {id: return, use: drpc-return}

streams:
  - {from: echo, to: return}
