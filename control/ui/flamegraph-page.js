// Takes a flamegraph. The server's SVG is offered as a file; its bars are read as data and drawn
// anew, since neither its script nor its styles may run in this page.

import { path, request } from "./api.js";
import { h } from "./dom.js";
import { percent } from "./format.js";
import { getTopology } from "./period.js";
import { Errand, redraw } from "./screen.js";
import { topologyFrame } from "./topology-frame.js";
import { card, empty, form, problem, search, select } from "./widgets.js";

const DURATIONS = [2, 10, 30, 60].map((seconds) => [seconds, `${seconds} seconds`]);
const KINDS = {
  job: "The job and its crates",
  library: "Squall, std and C",
  waiting: "Waiting",
  child: "A child process",
};
// In percent of the picture's width.
const NARROWEST = 0.1;
const NARROWEST_LABELLED = 2;

export function flamegraphPage({ session, signal, id }) {
  const errand = new Errand();
  const release = () => errand.result && URL.revokeObjectURL(errand.result.url);
  signal.addEventListener("abort", release);

  async function take(values) {
    const [seconds, worker] = [Number(values.get("seconds")), values.get("worker")];
    const route =
      path`/topology/${id}/flamegraph?seconds=${seconds}` + (worker && path`&worker=${worker}`);
    const file = await (await request(route, { seconds, signal })).blob();
    release();
    return { ...read(await file.text()), url: URL.createObjectURL(file) };
  }

  return {
    load: () => getTopology(id),
    view(topology) {
      const workers = topology.workers.map(({ index }) => [index, `Worker ${index}`]);
      const aside = form(
        (values) => errand.run(() => take(values)),
        select("Worker", [["", "All workers"], ...workers], { name: "worker" }),
        select("Duration", DURATIONS, { name: "seconds", chosen: 10 }),
        h(
          "button.primary",
          { disabled: errand.running },
          errand.running ? "Sampling…" : "Take a flamegraph",
        ),
      );
      const picture = errand.result
        ? flames(errand.result, topology.name)
        : empty("A flamegraph shows where the workers' time goes. They keep running meanwhile.");
      return topologyFrame(
        { session, topology, tab: "Flamegraph" },
        card({ title: "Flamegraph", aside }, problem(errand.error), picture),
      );
    },
  };
}

function read(svg) {
  const unstyled = svg.replace(/<style>.*?<\/style>/s, "");
  const picture = new DOMParser().parseFromString(unstyled, "image/svg+xml");
  const figure = (element, name) => parseFloat(element.getAttribute(name));
  const elements = [...picture.querySelectorAll("svg svg")];
  const bars = elements.map((element) => {
    const title = element.querySelector("title").textContent;
    return {
      title,
      name: title.slice(0, title.lastIndexOf(" (")),
      kind: element.getAttribute("class"),
      start: figure(element, "x"),
      width: figure(element, "width"),
      depth: (figure(element, "y") - figure(elements[0], "y")) / figure(element, "height"),
    };
  });
  const notes = [...picture.querySelectorAll(":root > text:not([id])")].map((it) => it.textContent);
  return { bars, notes, focus: bars[0], sought: "" };
}

function flames(profile, name) {
  const { bars, notes, focus, sought, url } = profile;
  const change = (fields) => (Object.assign(profile, fields), redraw());
  const isFound = (it) => sought && it.name.toLowerCase().includes(sought);
  const zoomed = (at) => Math.min(100, Math.max(0, (100 * (at - focus.start)) / focus.width));
  const shown = bars
    .map((it) => ({ it, left: zoomed(it.start), right: zoomed(it.start + it.width) }))
    .filter(({ left, right }) => right - left >= NARROWEST);
  const flame = ({ it, left, right }) => {
    const style = `left: ${left}%; width: ${right - left}%; --depth: ${it.depth}`;
    const onclick = () => change({ focus: it });
    return h(
      "div",
      { class: isFound(it) ? "found" : it.kind, title: it.title, style, onclick },
      right - left >= NARROWEST_LABELLED && withoutModules(it.name),
    );
  };
  const depth = shown.reduce((most, { it }) => Math.max(most, it.depth), 0);
  return h(
    "div.flamegraph",
    { key: url },
    h(
      "div.legend",
      Object.entries(KINDS).map(([kind, label]) => h("span", h("i", { class: kind }), label)),
      h("span.faint", "Width is time. Click to zoom."),
      h(
        "div.aside",
        sought && `${percent(covered(bars.filter(isFound)) / 100)} match`,
        search("Search", (text) => change({ sought: text })),
        h("a", { href: url, download: `${name}.svg` }, "Download"),
      ),
    ),
    notes.map((note) => h("p.warn", note)),
    h("div.flames", { style: `--depth: ${depth + 1}` }, shown.map(flame)),
  );
}

const withoutModules = (name) => name.replace(/\b(?:[a-z_0-9]+::)+(?=\w+::|[A-Z])/g, "");

/** The width under some bars, which come in order of their start. */
function covered(bars) {
  let [sum, end] = [0, 0];
  for (const { start, width } of bars) {
    sum += Math.max(0, start + width - Math.max(start, end));
    end = Math.max(end, start + width);
  }
  return sum;
}
