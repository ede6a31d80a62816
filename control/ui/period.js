// The stretch of time that counts and charts cover. It is the same on every page.

import { get, path } from "./api.js";
import { h } from "./dom.js";
import { reload } from "./screen.js";

const PERIODS = [
  { label: "10m", window: "600", seconds: 600, words: "last 10 minutes" },
  { label: "3h", window: "10800", seconds: 10800, words: "last 3 hours" },
  { label: "1d", window: "86400", seconds: 86400, words: "last day" },
  { label: "All", window: ":all-time", seconds: 86400, words: "since the start" },
];

export let period = PERIODS[0];

export function periodPicker() {
  const choice = (it) => {
    const onclick = () => ((period = it), reload());
    return h("button", { onclick, "aria-pressed": String(it === period) }, it.label);
  };
  return h("div.segments", { role: "group", "aria-label": "Period" }, PERIODS.map(choice));
}

export const getTopology = (id) => get(path`/topology/${id}?window=${period.window}`);

export async function getHistory(id, component) {
  const only = component == null ? "" : path`&component=${component}`;
  return (await get(path`/topology/${id}/history?seconds=${period.seconds}` + only)).points;
}
