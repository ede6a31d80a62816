// A few live tuples of a stream, taken only when the button is pressed.

import { get, path } from "./api.js";
import { h } from "./dom.js";
import { card, empty, form, problem, select } from "./widgets.js";

const COUNT = 5;
const SECONDS = 3;

export function peekCard(errand, { route, streams, signal }) {
  const take = (values) => {
    const query = path`?stream=${values.get("stream")}&count=${COUNT}&seconds=${SECONDS}`;
    errand.run(() => get(`${route}/peek${query}`, { seconds: SECONDS, signal }));
  };
  const controls = form(
    take,
    select(
      "Stream",
      streams.map((it) => [it, it]),
      { name: "stream" },
    ),
    h("button", { disabled: errand.running }, errand.running ? "Listening…" : "Peek"),
  );
  return card(
    { title: "Live tuples", aside: controls },
    problem(errand.error) || list(errand.result),
  );
}

function list(result) {
  if (!result) return empty("Peek to see the next few tuples that it emits.");
  if (!result.tuples.length) return empty(`It emitted nothing in ${SECONDS} seconds.`);
  const item = ({ task, text }) => h("li", h("small", `task ${task}`), h("pre", text));
  return h("ul.texts.tuples", result.tuples.map(item));
}
