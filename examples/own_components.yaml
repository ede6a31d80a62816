# `tax` comes from own_components.rs, which runs this file.
spouts:
  - id: orders
    use: generator
    with:
      fields: [item, net]
      values: [[tea, 4], [pot, 30.0]]
      count: 2

bolts:
  - {id: tax, use: tax, with: {rate: "${rate:-0.25}"}}
  - {id: print, use: stdout}

streams:
  - {from: orders, to: tax}
  - {from: tax, to: print}
