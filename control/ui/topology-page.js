// A topology's overview.

import { get, path } from "./api.js";
import { charts } from "./charts.js";
import { diagnose, diagnosisNotice, notice } from "./diagnosis.js";
import { h } from "./dom.js";
import { errorsCard, failuresCard } from "./failures.js";
import { age, bytes, count, millis } from "./format.js";
import { graph } from "./graph.js";
import { liveColumns, liveTiles } from "./live.js";
import { getHistory, getTopology, period, periodPicker } from "./period.js";
import { componentsOf, topologyFrame } from "./topology-frame.js";
import { alarming, card, columns, figures, link, pill, table, tile, words } from "./widgets.js";

export const topologyPage = ({ session, id }) => ({
  load: () => Promise.all([getTopology(id), getHistory(id), get(path`/topology/${id}/errors`)]),
  view([topology, history, { componentErrors }]) {
    const components = componentsOf(topology).map((it) => ({
      ...it,
      href: path`#/topology/${id}/component/${it.name}`,
    }));
    const errors = Object.entries(componentErrors).flatMap(([component, all]) =>
      all.map((error) => ({ ...error, component })),
    );
    const diagnosis = diagnose(topology);
    const shortage = topology.rebalanceShortage;
    return topologyFrame(
      { session, topology, tab: "Overview", aside: periodPicker() },
      diagnosisNotice(topology, { linked: true }),
      shortage && notice("warn", `The last rebalance was given up: ${shortage}`),
      liveTiles(topology.live, "spout", watermarkLag(components), checkpoint(topology.checkpoint)),
      h("section.card", { "aria-label": "Graph" }, graph(components, topology.edges, diagnosis)),
      charts(history, "spout"),
      card({ title: "Components" }, componentTable(components, diagnosis)),
      columns(failuresCard(topology.failures), errorsCard(errors)),
      card({ title: "Workers" }, workerTable(topology, session)),
    );
  },
});

function watermarkLag(components) {
  const lags = components.map((it) => it.live?.watermarkLagMs).filter((lag) => lag != null);
  return lags.length ? Math.max(...lags) : null;
}

function checkpoint(checkpoints) {
  if (!checkpoints) return false;
  const { last } = checkpoints;
  if (!last) return tile("Checkpoint", "–", "none is complete yet");
  const note = `${bytes(last.bytes)} in ${millis(last.tookMs)}`;
  return tile(`Checkpoint ${last.id}`, `${age(last.ageSeconds)} ago`, note);
}

const componentTable = (components, { component, tone }) =>
  table(
    components,
    [
      words("Name", (it) => link(it.href, it.name)),
      words("Kind", (it) => h("span.faint", it.kind)),
      figures("Tasks", (it) => it.tasks),
      ...liveColumns(components),
      figures("Acked", (it) => count(it.acked), period.words),
      figures("Failed", (it) => alarming(it.failed, count), period.words),
    ],
    (it) => it.name === component && tone,
  );

function workerTable({ id, workers }, session) {
  const log = (it) => h("a", { href: path`#/topology/${id}/log/${it.index}` }, "Log");
  return table(workers, [
    words("Worker", (it) => it.index),
    words("State", (it) => (it.ready ? pill("Ready", "good") : pill("Starting", "warn"))),
    words("Host", (it) => (it.port ? `${it.host}:${it.port}` : it.host)),
    words("Cores", (it) => (it.cores ? it.cores.join(", ") || "shared" : "–")),
    workers.some((it) => it.trouble) && words("Last death", (it) => h("pre.bad", it.trouble)),
    figures("Pid", (it) => it.pid ?? "–"),
    figures("Tasks", (it) => it.tasksTotal),
    figures("Recent deaths", (it) => alarming(it.deaths, count)),
    figures("Uptime", (it) => age(it.uptimeSeconds)),
    session.mayAct && figures("", log),
  ]);
}
