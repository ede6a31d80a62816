// The server's sentence on what ails a topology.

import { path } from "./api.js";
import { h } from "./dom.js";

const KINDS = {
  healthy: ["Healthy", "good"],
  idle: ["Idle", "plain"],
  unknown: ["No figures yet", "plain"],
  bottleneck: ["Bottleneck", "warn"],
  skew: ["Skewed keys", "warn"],
  stuck: ["Stuck", "bad"],
  failing: ["Failing", "bad"],
  unreachable: ["Unreachable", "bad"],
};

export function diagnose({ status, schedulerInfo, diagnosis }) {
  if (schedulerInfo) {
    const [label, tone] = status === "FAILED" ? ["Failed", "bad"] : ["Waiting", "warn"];
    return { label, tone, sentence: schedulerInfo };
  }
  const [label, tone] = KINDS[diagnosis?.kind ?? "unknown"];
  return { label, tone, ...diagnosis };
}

/** The server puts names between backticks. */
const emphasised = (sentence = "") =>
  sentence.split(/`([^`]+)`/).map((part, index) => (index % 2 ? h("b", part) : part));

/** For a row in a list. */
export function verdict(topology) {
  const { tone, sentence } = diagnose(topology);
  return h("span.verdict", h("i.dot", { class: tone }), h("span", emphasised(sentence)));
}

export const notice = (tone, label, sentence, ...more) =>
  h("div.notice", { class: tone }, h("i.dot"), h("strong", label), h("p", emphasised(sentence)), more);

export function diagnosisNotice(topology, { linked }) {
  const { label, tone, sentence, component } = diagnose(topology);
  const href = path`#/topology/${topology.id}/component/${component}`;
  return notice(tone, label, sentence, linked && component && h("a", { href }, "See its tasks →"));
}
