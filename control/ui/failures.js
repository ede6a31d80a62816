// Why tuples fail: counts by cause, and the latest errors.

import { h } from "./dom.js";
import { age, count } from "./format.js";
import { period } from "./period.js";
import { bar, card, empty } from "./widgets.js";

const CAUSES = {
  errors: ["Errors", "a component returned an error, or failed the tuple"],
  timeouts: ["Timeouts", "a tree outlasted the message timeout"],
  downstream: ["Failed downstream", "a spout's try failed before its timeout"],
  restarts: ["Restarts", "a task panicked or its script ended"],
  brokenLinks: ["Broken links", "a connection between workers was lost"],
  deadLetters: ["Dead letters", "a record was given up"],
  rollbacks: ["Rollbacks", "state went back to a checkpoint"],
};

export function failuresCard(failures) {
  const causes = Object.keys(CAUSES).filter((cause) => failures?.[cause] > 0);
  const most = Math.max(...causes.map((cause) => failures[cause]));
  const row = (cause) => {
    const [label, meaning] = CAUSES[cause];
    const name = h("span", label, h("small", meaning));
    return h("li", name, bar(failures[cause] / most, "bad"), h("b", count(failures[cause])));
  };
  return card(
    { title: "Failures by cause", aside: period.words },
    causes.length ? h("ul.causes", causes.map(row)) : empty("Nothing has failed."),
  );
}

/** An error names its `component` where there are several. */
export function errorsCard(errors) {
  const item = ({ error, component, errorHost, errorLapsedSecs }) => {
    const origin = [component, errorHost, `${age(errorLapsedSecs)} ago`].filter(Boolean);
    return h("li", h("small", origin.join(" · ")), h("pre", error));
  };
  const newest = errors.toSorted((one, other) => other.errorTime - one.errorTime);
  return card(
    { title: "Recent errors" },
    errors.length ? h("ul.texts", newest.map(item)) : empty("No errors are recorded."),
  );
}
