// The settings that a topology was given.

import { h } from "./dom.js";
import { getTopology } from "./period.js";
import { topologyFrame } from "./topology-frame.js";
import { card, empty, table, words } from "./widgets.js";

export const settingsPage = ({ session, id }) => ({
  load: () => getTopology(id),
  view: (topology) =>
    topologyFrame(
      { session, topology, tab: "Settings" },
      card({ title: "Settings" }, settingsTable(topology.configuration)),
    ),
});

export function settingsTable(settings) {
  const rows = Object.entries(settings ?? {});
  if (!rows.length) return empty("Every setting has its default.");
  const text = (value) => (typeof value === "string" ? value : JSON.stringify(value));
  return table(rows, [
    words("Key", ([key]) => h("code", key)),
    words("Value", ([, value]) => h("pre", text(value))),
  ]);
}
