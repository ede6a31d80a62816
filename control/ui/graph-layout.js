// Places a topology's components from left to right.
//
// Components take the even columns. An edge has a stop in every column that it crosses, so it
// passes between components, and its first stop has room for its label.

export const NODE = { width: 168, height: 76 };
export const LABEL = { width: 104, height: 40 };
const BEND = 22;
const SPACING = 14;

/** Gives `x` and `y` to each node and each edge's `stops`. They are the middle of the left side. */
export function layOut(components, edges) {
  const nodes = new Map(components.map((it) => [it.name, { ...it, ...NODE, before: [] }]));
  const columnOf = (node) => {
    const sources = () => edges.filter((it) => it.to === node.name).map((it) => nodes.get(it.from));
    return (node.column ??= Math.max(0, ...sources().map((source) => columnOf(source) + 2)));
  };
  nodes.forEach(columnOf);

  const routes = edges.map((edge) => {
    const [source, target] = [nodes.get(edge.from), nodes.get(edge.to)];
    const stops = [];
    for (let column = source.column + 1; column < target.column; column++) {
      const [{ width }, height] = [column % 2 ? LABEL : NODE, stops.length ? 0 : LABEL.height];
      stops.push({ column, width, height, before: [stops.at(-1) ?? source] });
    }
    target.before.push(stops.at(-1));
    return { ...edge, source, target, stops };
  });

  const boxes = [...nodes.values(), ...routes.flatMap((it) => it.stops)];
  const columns = [];
  for (const box of boxes) (columns[box.column] ??= []).push(box);
  let x = 0;
  for (const column of columns) {
    stack(column, x);
    x += column[0].width + BEND;
  }
  const top = Math.min(...boxes.map((it) => it.y - it.height / 2));
  for (const box of boxes) box.y -= top;
  const height = Math.max(...boxes.map((it) => it.y + it.height / 2));
  return { nodes: [...nodes.values()], routes, width: x - BEND, height };
}

/** Puts each box level with what feeds it, as nearly as its neighbours allow. */
function stack(column, x) {
  const mean = (values) => values.reduce((sum, it) => sum + it, 0) / (values.length || 1);
  for (const box of column) box.wish = mean(box.before.map((it) => it.y));
  column.sort((one, other) => one.wish - other.wish);
  let floor = -Infinity;
  for (const box of column) {
    // A label leads to a component, so it takes as much room.
    const reach = box.height ? NODE.height / 2 : 0;
    box.y = Math.max(box.wish, floor + reach);
    floor = box.y + reach + SPACING;
  }
  const drift = mean(column.map((it) => it.y - it.wish));
  for (const box of column) Object.assign(box, { x, y: box.y - drift });
}
