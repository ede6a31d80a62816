// The last five seconds of a topology, a component or a task, as tiles or as columns.

import { count, micros, millis, percent, rate } from "./format.js";
import { alarming, figures, meter, tile, tiles } from "./widgets.js";

export function liveTiles(live, kind, watermarkLagMs, ...more) {
  const { ackRate, emitRate, failRate, p50Us, p99Us, p999Us, busy, blocked } = live ?? {};
  const isSpout = kind === "spout";
  const passed = isSpout ? `${rate(ackRate)} acked` : `${rate(emitRate)} emitted`;
  return tiles(
    tile("Throughput", rate(live?.rate), passed),
    tile("Latency, p99", micros(p99Us), `p50 ${micros(p50Us)} · p99.9 ${micros(p999Us)}`),
    tile("Failures", alarming(failRate, rate), isSpout ? "tries that failed" : "tuples it failed"),
    isSpout
      ? tile("Pending", count(live?.pending), "emitted, not yet acked")
      : tile("Queued", count(live?.queued), "waiting at its tasks"),
    isSpout
      ? live?.lag > 0 && tile("Source lag", count(live.lag), "records not yet read")
      : tile("Busiest task", percent(busy), `${percent(blocked)} blocked by its output`),
    watermarkLagMs != null && tile("Watermark lag", millis(watermarkLagMs), "behind the clock"),
    more,
  );
}

/** For rows that have a `kind` and a `live`. */
export function liveColumns(rows) {
  const column = (heading, field, format, hint) =>
    figures(heading, (it) => format(it.live?.[field]), hint);
  const has = (kind) => rows.some((it) => it.kind === kind);
  const only = (kind, heading, field, hint) =>
    has(kind) && figures(heading, (it) => it.kind === kind && count(it.live?.[field]), hint);
  return [
    column("Rate", "rate", rate, "A bolt's inputs, or a spout's emits"),
    column("p50", "p50Us", micros, "A bolt's time for a tuple, or a spout's from emit to ack"),
    column("p99", "p99Us", micros),
    column("Busy", "busy", meter, "The share of the time spent working"),
    column("Blocked", "blocked", percent, "The share of the time in which its output was full"),
    only("bolt", "Queued", "queued", "Tuples that wait for it"),
    only("spout", "Pending", "pending", "Emitted, and not yet acked"),
    rows.some((it) => it.live?.lag > 0) && only("spout", "Lag", "lag", "Records not yet read"),
    rows.some((it) => it.live?.watermarkLagMs != null) &&
      column("Watermark lag", "watermarkLagMs", millis),
  ];
}
