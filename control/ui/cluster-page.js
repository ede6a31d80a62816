// The cluster: its topologies, supervisors and nimbuses.

import { get, path } from "./api.js";
import { verdict } from "./diagnosis.js";
import { h } from "./dom.js";
import { age, micros, plural, rate } from "./format.js";
import { settingsTable } from "./settings-page.js";
import { alarming, card, columns, empty, figures, link, pill } from "./widgets.js";
import { statusPill, table, tile, tiles, words } from "./widgets.js";

export function clusterPage({ session }) {
  let configuration;
  return {
    async load() {
      const parts = ["topology", "supervisor", "nimbus"].map((part) => get(`/${part}/summary`));
      const data = Object.assign({}, ...(await Promise.all(parts)));
      if (session.mode === "local" && data.topologies.length) {
        location.replace(path`#/topology/${data.topologies[0].id}`);
        return null;
      }
      configuration ??= session.mayAct && (await get("/cluster/configuration"));
      return data;
    },
    view: (data) => ({
      body: [
        h("div.title", h("h1", "Cluster")),
        totals(data),
        card({ title: "Topologies" }, topologyTable(data.topologies)),
        columns(
          card({ title: "Supervisors" }, supervisorTable(data.supervisors)),
          card({ title: "Nimbuses" }, nimbusTable(data.nimbuses)),
        ),
        configuration &&
          h("details.card", h("summary", "Nimbus's settings"), settingsTable(configuration)),
      ],
    }),
  };
}

function totals({ topologies, supervisors }) {
  const sum = (rows, figure) => rows.reduce((total, row) => total + (figure(row) ?? 0), 0);
  const free = (label, used, total) => {
    const [taken, all] = [used, total].map((field) => sum(supervisors, (it) => it[field]));
    return tile(label, `${taken} / ${all}`, `${all - taken} free`);
  };
  const tasks = sum(topologies, (it) => it.tasksTotal);
  return tiles(
    tile("Topologies", topologies.length, plural(tasks, "task")),
    tile("Throughput", rate(sum(topologies, (it) => it.live?.rate)), "from all spouts"),
    tile(
      "Failures",
      alarming(
        sum(topologies, (it) => it.live?.failRate),
        rate,
      ),
      "of all spouts",
    ),
    free("Cores in use", "coresUsed", "coresTotal"),
    free("Slots in use", "slotsUsed", "slotsTotal"),
  );
}

function topologyTable(topologies) {
  if (!topologies.length) return empty(["Nothing runs yet. Try ", h("code", "squall submit"), "."]);
  return table(topologies, [
    words("Name", (it) => link(path`#/topology/${it.id}`, it.name)),
    words("Status", (it) => statusPill(it.status)),
    words("Diagnosis", verdict),
    figures("Throughput", (it) => rate(it.live?.rate)),
    figures("Failures", (it) => alarming(it.live?.failRate, rate)),
    figures("p99", (it) => micros(it.live?.p99Us)),
    figures("Workers", (it) => it.workersTotal),
    figures("Tasks", (it) => it.tasksTotal),
    figures("Uptime", (it) => age(it.uptimeSeconds)),
  ]);
}

function cells(used, total) {
  const cell = (_, index) => h("i", { class: index < used && "used" });
  return h("span.cells", `${used} / ${total}`, h("span", Array.from({ length: total }, cell)));
}

function supervisorTable(supervisors) {
  if (!supervisors.length) return empty(["None yet. Start ", h("code", "squall supervisor"), "."]);
  return table(supervisors, [
    words("Supervisor", (it) => h("span", { title: it.host }, it.id)),
    words("Cores", (it) => cells(it.coresUsed, it.coresTotal)),
    words("Slots", (it) => cells(it.slotsUsed, it.slotsTotal)),
    figures("Version", (it) => it.version),
    figures("Uptime", (it) => age(it.uptimeSeconds)),
  ]);
}

const nimbusTable = (nimbuses) =>
  table(nimbuses, [
    words("Nimbus", (it) => `${it.host}:${it.port}`),
    words("Role", (it) => pill(it.status, it.status === "Leader" && "good")),
    figures("Version", (it) => it.version),
    figures("Uptime", (it) => age(it.nimbusUpTimeSeconds)),
  ]);
