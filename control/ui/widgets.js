// The parts that pages are made of.

import { h } from "./dom.js";
import { percent } from "./format.js";

const STATUS_TONES = { ACTIVE: "good", INACTIVE: "plain", FAILED: "bad", KILLED: "bad" };

export const pill = (text, tone) => h("span.pill", { class: tone }, text);
export const statusPill = (status) =>
  pill(status[0] + status.slice(1).toLowerCase(), STATUS_TONES[status] ?? "warn");

export const link = (href, label) => h("a.name", { href, title: label }, label);
export const empty = (text) => h("p.empty", text);
export const problem = (text) => text && h("p.problem", { role: "alert" }, text);

/** A figure that should be 0. */
export const alarming = (value, format) =>
  h("span", { class: value > 0 ? "bad" : "faint" }, format(value));

export const card = ({ title, aside }, ...body) =>
  h(
    "section.card",
    { "aria-label": title },
    h("header", h("h2", title), h("div.aside", aside)),
    body,
  );

export const columns = (...cards) => h("div.columns", cards);

export const tiles = (...all) => h("dl.card.tiles", all);
export const tile = (label, value, note) =>
  h("div", h("dt", label), h("dd", value), h("dd.note", note));

export const bar = (share, tone) =>
  h("span.track", h("i", { class: tone, style: `width: ${Math.min(100, 100 * share || 0)}%` }));

/** A share of the time, which is a warning when it is nearly all. */
export const meter = (share) =>
  h("span.meter", percent(share), bar(share, share >= 0.85 && "warn"));

/** A column of words, and one of figures. `cell` draws it for a row. */
export const words = (heading, cell, hint) => ({ heading, cell, hint });
export const figures = (heading, cell, hint) => ({ heading, cell, hint, class: "figure" });

/** Columns that are `false` are left out. */
export function table(rows, wanted, rowClass = () => null) {
  const shown = wanted.filter(Boolean);
  const heading = (it) => h("th", { class: it.class, title: it.hint }, it.heading);
  const line = (row) =>
    h(
      "tr",
      { class: rowClass(row) },
      shown.map((it) => h("td", { class: it.class }, it.cell(row))),
    );
  return h(
    "div.scroll",
    h("table", h("thead", h("tr", shown.map(heading))), h("tbody", rows.map(line))),
  );
}

export function form(submit, ...controls) {
  const onsubmit = (event) => (event.preventDefault(), submit(new FormData(event.target)));
  return h("form", { onsubmit }, controls);
}

/** A list to choose from. `options` are pairs of a value and its label. */
export function select(label, options, { chosen, ...properties }) {
  const option = ([value, text]) => h("option", { value, selected: value === chosen }, text);
  return h("select", { "aria-label": label, ...properties }, options.map(option));
}

export const search = (label, changed) =>
  h("input", {
    type: "search",
    placeholder: label,
    "aria-label": label,
    oninput: ({ target }) => changed(target.value.toLowerCase()),
  });
