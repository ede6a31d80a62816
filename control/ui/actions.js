// The buttons that change a topology. Each asks first.

import { path, post } from "./api.js";
import { h, patch } from "./dom.js";
import { reload } from "./screen.js";
import { componentsOf } from "./topology-frame.js";
import { form, problem } from "./widgets.js";

export function actions(topology, session) {
  const isSettled = ["ACTIVE", "INACTIVE"].includes(topology.status);
  const button = (label, action, enabled) => {
    const onclick = () => confirm(label, topology, action(topology));
    return h("button", { onclick, disabled: !enabled, class: action === kill && "danger" }, label);
  };
  return [
    topology.status === "INACTIVE"
      ? button("Activate", activate, isSettled)
      : button("Deactivate", deactivate, isSettled),
    session.mode === "cluster" && button("Rebalance", rebalance, isSettled),
    button("Kill", kill, !["KILLED", "FAILED"].includes(topology.status)),
  ];
}

const number = (label, name, value, min) =>
  h("label", h("span", label), h("input", { type: "number", required: true, name, value, min }));

const waitField = ({ msgTimeout }) => number("Longest drain, in seconds", "wait", msgTimeout, 0);

const activate = ({ id }) => ({
  effect: "Its spouts emit again.",
  send: () => post(path`/topology/${id}/activate`),
});

const deactivate = ({ id }) => ({
  effect: "Its spouts pause. Tuples that are under way are finished, and its workers stay.",
  send: () => post(path`/topology/${id}/deactivate`),
});

const kill = (topology) => ({
  effect: "Its spouts stop, pending tuples drain, and it is removed. This cannot be undone.",
  tone: "danger",
  fields: waitField(topology),
  send: (values) => post(path`/topology/${topology.id}/kill/${Number(values.get("wait"))}`),
});

function rebalance(topology) {
  const components = componentsOf(topology);
  return {
    effect: "It drains, and its workers start again in this shape.",
    fields: [
      number("Workers", "workers", topology.workersTotal, 1),
      h(
        "fieldset",
        h("legend", "Tasks"),
        components.map((it) => number(it.name, "tasks", it.tasks, 1)),
      ),
      waitField(topology),
    ],
    send(values) {
      const wanted = values.getAll("tasks").map(Number);
      const changed = ({ name, tasks }, at) => (wanted[at] === tasks ? [] : [[name, wanted[at]]]);
      return post(path`/topology/${topology.id}/rebalance/${Number(values.get("wait"))}`, {
        workers: Number(values.get("workers")),
        tasks: Object.fromEntries(components.flatMap(changed)),
      });
    },
  };
}

function confirm(verb, { name }, { effect, tone, fields, send }) {
  const dialog = document.body.appendChild(document.createElement("dialog"));
  const close = () => dialog.close();
  const submit = (values) => {
    draw({ sending: true });
    send(values).then(close, (error) => draw({ error: error.message }));
  };
  const draw = ({ sending, error }) => {
    const buttons = h(
      "footer",
      h("button", { type: "button", onclick: close, autofocus: true }, "Cancel"),
      h("button.primary", { class: tone, disabled: sending }, verb),
    );
    const question = h("h2", `${verb} ${name}?`);
    patch(dialog, [form(submit, question, h("p", effect), fields, problem(error), buttons)]);
  };
  dialog.onclose = () => {
    removeEventListener("hashchange", close);
    dialog.remove();
    reload();
  };
  addEventListener("hashchange", close);
  draw({});
  dialog.showModal();
}
