// The end of a worker's log, followed as it grows.

import { get, path, post } from "./api.js";
import { h } from "./dom.js";
import { getTopology } from "./period.js";
import { Errand, redraw, reload } from "./screen.js";
import { topologyFrame } from "./topology-frame.js";
import { card, empty, problem, search, select } from "./widgets.js";

const KEPT_LETTERS = 200_000;
const LEVELS = ["TRACE", "DEBUG", "INFO", "WARN", "ERROR"];
const LEVEL_MINUTES = 10;

export function logPage({ session, id, name: worker }) {
  const route = path`/topology/${id}`;
  const change = new Errand();
  let [tail, filter] = [{}, ""];

  async function follow({ workers }) {
    // A worker that moves starts another log.
    const place = `${workers[worker]?.supervisorId}:${workers[worker]?.port}`;
    if (tail.place !== place) tail = { place, text: "" };
    const query = tail.offset == null ? "" : path`?offset=${tail.offset}`;
    const { text, offset } = await get(route + path`/logs/${worker}` + query);
    Object.assign(tail, { offset, text: shortened(tail.text + text) });
  }

  function levelPicker({ namedLoggerLevels }) {
    const onchange = ({ target }) => {
      const ROOT = { target_level: target.value || null, timeout: 60 * LEVEL_MINUTES };
      change.run(() => post(`${route}/logconfig`, { namedLoggerLevels: { ROOT } }).then(reload));
    };
    const chosen = namedLoggerLevels.ROOT?.target_level ?? "";
    const levels = LEVELS.map((level) => [level, `${level} for ${LEVEL_MINUTES} minutes`]);
    return select("Level", [["", "Usual level"], ...levels], { chosen, key: chosen, onchange });
  }

  return {
    async load() {
      const [topology, levels] = await Promise.all([getTopology(id), get(`${route}/logconfig`)]);
      const unreadable = await follow(topology).catch((error) => error.message);
      return { topology, levels, unreadable };
    },
    view({ topology, levels, unreadable }) {
      const workers = topology.workers.map((it) => [
        `${it.index}`,
        `Worker ${it.index} on ${it.host}`,
      ]);
      const onchange = ({ target }) => location.assign(path`#/topology/${id}/log/${target.value}`);
      const aside = [
        search("Filter", (text) => ((filter = text), redraw())),
        levelPicker(levels),
        select("Worker", workers, { chosen: worker, onchange }),
      ];
      return topologyFrame(
        { session, topology, tab: "Log" },
        card(
          { title: "Log", aside },
          problem(unreadable ?? change.error),
          lines(tail.text, filter),
        ),
      );
    },
  };
}

// Cut seldom and by much, since each cut moves every line.
function shortened(text) {
  if (text.length < 2 * KEPT_LETTERS) return text;
  return text.slice(-KEPT_LETTERS).replace(/^.*\n/, "");
}

function lines(text, filter) {
  const shown = text.split(/\r?\n/).filter((line) => line && line.toLowerCase().includes(filter));
  if (!shown.length) return empty(text ? "No line matches." : "The log is empty.");
  const tone = (line) => (/\bERROR\b/.test(line) ? "bad" : /\bWARN\b/.test(line) && "warn");
  return h(
    "div.log",
    h(
      "div",
      shown.map((line) => h("pre", { class: tone(line) }, line)),
    ),
  );
}
