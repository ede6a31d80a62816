// Throughput and latency over time. Pointing at one chart shows that moment's values in both.

import { h } from "./dom.js";
import { clock, micros, rate } from "./format.js";
import { redraw } from "./screen.js";
import { card, columns } from "./widgets.js";

const SHORTEST_SECONDS = 60;
// Points are at most a minute apart, unless nothing was measured in between.
const GAP_SECONDS = 90;

const RATES = [
  { field: "rate", label: "tuples", tone: "first", filled: true },
  { field: "failRate", label: "failed", tone: "bad", hiddenAtZero: true },
];
const LATENCIES = [
  { field: "p50Us", label: "p50", tone: "first" },
  { field: "p99Us", label: "p99", tone: "second" },
  { field: "p999Us", label: "p99.9", tone: "third" },
];

/** Where the pointer is, from 0 at a chart's left to 1 at its right. */
let pointer = null;

export function charts(points, kind) {
  const latency = kind === "spout" ? "Latency, emit to ack" : "Time for a tuple";
  return columns(
    chart("Throughput", points, RATES, rate, linear),
    chart(latency, points, LATENCIES, micros, logarithmic),
  );
}

// A scale has evenly spaced `ticks`, and gives each value a `height` from 0 to 1.

function linear(values) {
  const most = Math.max(1, ...values);
  const unit = 10 ** Math.floor(Math.log10(most / 4));
  const step = unit * [1, 2, 2.5, 5, 10].find((factor) => 4 * factor * unit >= most);
  const steps = Math.ceil(most / step);
  const ticks = Array.from({ length: steps + 1 }, (_, index) => index * step);
  return { ticks, height: (value) => value / (steps * step) };
}

function logarithmic(values) {
  const powers = values.filter((value) => value > 0).map(Math.log10);
  const low = powers.length ? Math.floor(Math.min(...powers)) : 0;
  const steps = Math.ceil(Math.max(low + 1, ...powers)) - low;
  const ticks = Array.from({ length: steps + 1 }, (_, index) => 10 ** (low + index));
  return { ticks, height: (value) => Math.max(0, Math.log10(value) - low) / steps };
}

function chart(title, points, series, format, scale) {
  const valuesOf = ({ field }) => points.map((it) => it[field]).filter((it) => it != null);
  const { ticks, height } = scale(series.flatMap(valuesOf));
  const end = points.at(-1)?.time ?? Date.now() / 1000;
  const span = Math.max(SHORTEST_SECONDS, end - (points[0]?.time ?? end));
  const across = (time) => 1 - (end - time) / span;
  const pointed = pointer != null && points.find((it) => across(it.time) >= pointer);

  const draw = (line) => {
    if (line.hiddenAtZero && !valuesOf(line).some(Boolean)) return [false, false];
    const place = (it) => [100 * across(it.time), 100 * (1 - height(it[line.field]))];
    const runs = unbroken(points, line.field).map((run) => run.map(place));
    const stroke = (run) => `M${run.join("L")}h0`;
    const area = (run) => `${stroke(run)}V100H${run[0][0]}Z`;
    return [
      line.filled && h("path.area", { class: line.tone, d: runs.map(area).join("") }),
      h("path.line", { class: line.tone, d: runs.map(stroke).join("") }),
    ];
  };
  const key = ({ field, label, tone }) =>
    h("span", h("i", { class: tone }), label, pointed && h("b", format(pointed[field])));
  const onpointermove = ({ clientX, currentTarget }) => {
    const { left, width } = currentTarget.getBoundingClientRect();
    pointer = (clientX - left) / width;
    redraw();
  };
  const onpointerleave = () => ((pointer = null), redraw());

  return card(
    { title, aside: h("div.legend", pointed && clock(pointed.time), series.map(key)) },
    h(
      "div.chart",
      { onpointermove, onpointerleave },
      h(
        "div.levels",
        ticks.map((tick) => h("div", h("span", format(tick)))),
      ),
      h("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" }, series.map(draw)),
      pointed && h("i.cursor", { style: `left: ${100 * across(pointed.time)}%` }),
      h(
        "div.times",
        [4, 3, 2, 1, 0].map((back) => h("span", clock(end - (span * back) / 4))),
      ),
    ),
  );
}

/** The stretches in which a field was measured. */
function unbroken(points, field) {
  const runs = [];
  points.forEach((point, index) => {
    if (point[field] == null) return;
    const before = points[index - 1];
    if (before?.[field] == null || point.time - before.time > GAP_SECONDS) runs.push([]);
    runs.at(-1).push(point);
  });
  return runs;
}
