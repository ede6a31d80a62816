// A spout or a bolt, task by task.

import { get, path } from "./api.js";
import { charts } from "./charts.js";
import { diagnose, diagnosisNotice } from "./diagnosis.js";
import { h } from "./dom.js";
import { errorsCard, failuresCard } from "./failures.js";
import { count, percent, plural, rate } from "./format.js";
import { liveColumns, liveTiles } from "./live.js";
import { peekCard } from "./peek.js";
import { getHistory, getTopology, period, periodPicker } from "./period.js";
import { Errand } from "./screen.js";
import { crumb } from "./topology-frame.js";
import { alarming, bar, card, columns, figures, link, pill, table, words } from "./widgets.js";

export function componentPage({ session, signal, id, name }) {
  const route = path`/topology/${id}/component/${name}`;
  const peek = new Errand();
  return {
    load: () =>
      Promise.all([
        getTopology(id),
        get(route + path`?window=${period.window}`),
        getHistory(id, name),
      ]),
    view([topology, component, history]) {
      const { componentType: kind, live, metrics } = component;
      const diagnosis = diagnose(topology);
      const isNamed = diagnosis.component === name;
      const edges = topology.edges.filter((it) => it.from === name || it.to === name);
      const streams = [...new Set(edges.filter((it) => it.from === name).map((it) => it.stream))];
      return {
        trail: [crumb(topology), { label: name }],
        body: [
          h(
            "div.title",
            h("h1", name),
            pill(kind),
            h("span.faint", plural(component.tasks, "task")),
            h("div.aside", periodPicker()),
          ),
          isNamed && diagnosisNotice(topology, { linked: false }),
          liveTiles(live, kind, live?.watermarkLagMs),
          card({ title: "Tasks" }, taskTable(component, isNamed && diagnosis, session)),
          charts(history, kind),
          columns(failuresCard(component.failures), errorsCard(component.componentErrors)),
          columns(
            card({ title: "Streams" }, streamTable(edges, id, name)),
            session.mayAct && streams.length > 0 && peekCard(peek, { route, streams, signal }),
          ),
          metrics?.length > 0 && card({ title: "Its own metrics" }, metricTable(metrics)),
        ],
      };
    },
  };
}

function taskTable({ topologyId, componentType: kind, executorStats, live }, diagnosis, session) {
  const tasks = executorStats.map((it) => ({ ...it, kind }));
  const share = (it) => (live?.rate > 0 ? (it.live?.rate ?? 0) / live.rate : null);
  const log = (it) => h("a", { href: path`#/topology/${topologyId}/log/${it.worker}` }, "Log");
  return table(
    tasks,
    [
      words("Task", (it) => it.task),
      words("Host", (it) => it.host),
      figures("Worker", (it) => it.worker),
      figures("Core", (it) => it.core ?? "–"),
      tasks.length > 1 &&
        figures(
          "Share",
          (it) => h("span.meter", percent(share(it)), bar(share(it))),
          "Of the component's tuples",
        ),
      ...liveColumns(tasks),
      figures("Failed", (it) => alarming(it.failed, count), period.words),
      session.mayAct && figures("", log),
    ],
    (it) => diagnosis && it.task === diagnosis.task && diagnosis.tone,
  );
}

function streamTable(edges, id, name) {
  const other = (it) => (it.to === name ? it.from : it.to);
  return table(edges, [
    words("", (it) => h("span.faint", it.to === name ? "from" : "to")),
    words("Component", (it) => link(path`#/topology/${id}/component/${other(it)}`, other(it))),
    words("Stream", (it) => h("span", { title: it.tuple }, it.stream)),
    words("Grouping", (it) => it.grouping),
    figures("Rate", (it) => rate(it.rate)),
  ]);
}

function metricTable(metrics) {
  const figure = (value) => value?.toLocaleString("en", { maximumFractionDigits: 6 });
  return table(metrics, [
    words("Name", (it) => h("code", it.name)),
    words("Kind", (it) => h("span.faint", it.kind)),
    figures("Value", (it) => figure(it.value), "A histogram's is its sum"),
    figures("Count", (it) => figure(it.count)),
    figures("p50", (it) => figure(it.p50)),
    figures("p99", (it) => figure(it.p99)),
  ]);
}
