// The heading, actions and tabs that a topology's pages share.

import { actions } from "./actions.js";
import { path } from "./api.js";
import { h } from "./dom.js";
import { age, plural } from "./format.js";
import { statusPill } from "./widgets.js";

export const crumb = ({ id, name }) => ({ label: name, href: path`#/topology/${id}` });

export function topologyFrame({ session, topology, tab, aside }, ...body) {
  const { href } = crumb(topology);
  const tabs = Object.entries({
    Overview: "",
    Log: "/log/0",
    Flamegraph: "/flamegraph",
    Settings: "/settings",
  })
    .slice(0, session.mayAct ? Infinity : 1)
    .map(([label, rest]) =>
      h("a", { href: href + rest, "aria-current": label === tab && "page" }, label),
    );
  const facts = [
    plural(topology.workersTotal, "worker"),
    plural(topology.tasksTotal, "task"),
    `up ${age(topology.uptimeSeconds)}`,
  ];
  return {
    trail: [crumb(topology)],
    body: [
      h(
        "div.title",
        h("h1", { title: topology.id }, topology.name),
        statusPill(topology.status),
        h("span.faint", facts.join(" · ")),
        session.mayAct && h("div.aside", actions(topology, session)),
      ),
      h("nav.tabs", tabs, h("div.aside", aside)),
      body,
    ],
  };
}

/** Spouts and bolts in one list, each with its `name` and `kind`. */
export const componentsOf = ({ spouts, bolts }) => [
  ...spouts.map((it) => ({ ...it, name: it.spoutId, kind: "spout" })),
  ...bolts.map((it) => ({ ...it, name: it.boltId, kind: "bolt" })),
];
