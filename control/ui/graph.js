// The topology's graph, with a rate on every edge.

import { h } from "./dom.js";
import { percent, rate } from "./format.js";
import { layOut } from "./graph-layout.js";
import { bar, empty } from "./widgets.js";

const MARGIN = 4;
/** A wider graph scrolls, and stays legible. */
const SMALLEST_SCALE = 0.75;

export function graph(components, edges, diagnosis) {
  if (!components.length) return empty("The graph appears once the topology has started.");
  const { nodes, routes, ...inner } = layOut(components, edges);
  const [width, height] = [inner.width + 2 * MARGIN, inner.height + 2 * MARGIN];
  const fastest = Math.max(1, ...edges.map((it) => it.rate ?? 0));
  const picture = h(
    "svg",
    {
      viewBox: `${-MARGIN} ${-MARGIN} ${width} ${height}`,
      style: `max-width: ${width}px; min-width: ${SMALLEST_SCALE * width}px`,
    },
    routes.map((route) => wire(route, fastest)),
    routes.map(label),
    nodes.map((it) => node(it, it.name === diagnosis.component && diagnosis)),
  );
  return h("div.graph.scroll", picture);
}

const place = ({ x, y, width, height }, content) =>
  h("foreignObject", { x, y: y - height / 2, width, height }, content);

function wire({ source, stops, target, rate }, fastest) {
  let [x, y] = [source.x + source.width, source.y];
  let d = `M${x},${y}`;
  for (const next of [...stops, { ...target, x: target.x - 2, width: 0 }]) {
    // Bends begin inside a stop, which makes them gentler.
    const inset = next.width / 4;
    const [entry, middle] = [next.x + inset, (x + next.x + inset) / 2];
    d += `C${middle},${y} ${middle},${next.y} ${entry},${next.y}h${2 * inset}`;
    [x, y] = [entry + 2 * inset, next.y];
  }
  const style = `stroke-width: ${1.25 + 1.75 * Math.sqrt((rate ?? 0) / fastest)}`;
  const still = !(rate > 0) && "still";
  return [
    h("path.wire", { d, style, class: still }),
    h("path.arrow", { d: `M${x + 2},${y}l-8,-4.5v9z`, class: still }),
  ];
}

function label({ stops, stream, grouping, tuple, rate: perSecond }) {
  const how = stream === "default" ? grouping : `${stream} · ${grouping}`;
  const title = `${stream}: ${tuple}, by ${grouping}`;
  return place(stops[0], h("div.edge", { title }, h("b", rate(perSecond)), h("small", how)));
}

function node(component, diagnosis) {
  const { name, kind, tasks, href, live } = component;
  const state = diagnosis
    ? h("span.mark", diagnosis.label)
    : live?.failRate > 0
      ? h("span.bad", `${rate(live.failRate)} fail`)
      : live?.blocked >= 0.5 && h("span", "held back");
  const box = h(
    "a.node",
    { href, title: name, class: diagnosis && diagnosis.tone },
    h("strong", name),
    h("small", h("span", `${kind} × ${tasks}`), state),
    h("small", bar(live?.busy, diagnosis && diagnosis.tone), `${percent(live?.busy)} busy`),
  );
  return place(component, box);
}
