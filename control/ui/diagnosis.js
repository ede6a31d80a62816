// The server's sentence on what ails a topology.

import { path } from "./api.js";
import { h } from "./dom.js";

// A label marks the component that the sentence names.
const KINDS = {
  healthy: { tone: "good" },
  idle: { tone: "plain" },
  unknown: { tone: "plain" },
  unreachable: { tone: "bad" },
  bottleneck: { tone: "warn", label: "Bottleneck" },
  skew: { tone: "warn", label: "Skewed keys" },
  stuck: { tone: "bad", label: "Stuck" },
  failing: { tone: "bad", label: "Failing" },
};

export function diagnose({ status, schedulerInfo, diagnosis }) {
  if (schedulerInfo) {
    return { tone: status === "FAILED" ? "bad" : "warn", sentence: schedulerInfo };
  }
  return { ...KINDS[diagnosis.kind], ...diagnosis };
}

/** The server puts names between backticks. */
const emphasised = (sentence) =>
  sentence.split(/`([^`]+)`/).map((part, index) => (index % 2 ? h("b", part) : part));

/** For a row in a list. */
export function verdict(topology) {
  const { tone, sentence } = diagnose(topology);
  return h("span.verdict", h("i.dot", { class: tone }), h("span", emphasised(sentence)));
}

export const notice = (tone, sentence, ...more) =>
  h("div.notice", { class: tone }, h("i.dot"), h("p", emphasised(sentence)), more);

export function diagnosisNotice(topology, { linked }) {
  const { tone, sentence, component } = diagnose(topology);
  const href = path`#/topology/${topology.id}/component/${component}`;
  return notice(tone, sentence, linked && component && h("a", { href }, "See its tasks →"));
}
