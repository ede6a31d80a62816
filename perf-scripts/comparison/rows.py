"""What is compared with what, and the target of each comparison."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce
from operator import getitem
from typing import Any

from .engines import FLINK, SQUALL, STORM, TIMELY, Report, Run

ACKED = "every tuple acked"
UNTRACKED = "nothing tracked"
CHECKPOINTED = "a checkpoint every second"


@dataclass(frozen=True)
class Figure:
    """One number in a run's report."""

    run: Run
    guarantee: str
    path: str = "sink_per_sec"
    unit: str = "million/s"
    scale: float = 1e-6

    def read(self, report: Report) -> float:
        value: Any = reduce(getitem, self.path.split("."), report)
        return float(value) * self.scale


@dataclass(frozen=True)
class Target:
    limit: float
    is_ceiling: bool

    def is_met(self, value: float) -> bool:
        return value <= self.limit if self.is_ceiling else value >= self.limit

    def __str__(self) -> str:
        return f"{'at most' if self.is_ceiling else 'at least'} {self.limit:g}"


@dataclass(frozen=True)
class Row:
    """The target is for the ratio of ours to theirs, or without theirs for ours itself."""

    name: str
    ours: Figure
    theirs: Figure | None
    target: Target | None

    @property
    def runs(self) -> list[Run]:
        return [figure.run for figure in (self.theirs, self.ours) if figure]


def at_least(limit: float) -> Target:
    return Target(limit, is_ceiling=False)


def at_most(limit: float) -> Target:
    return Target(limit, is_ceiling=True)


def squall(arguments: str) -> Figure:
    return Figure(Run(SQUALL, arguments), ACKED)


def latency(run: Run, guarantee: str = ACKED, path: str = "p50_us") -> Figure:
    return Figure(run, guarantee, path, "µs", 1)


WORDS = squall("wordcount")
COMBINED = Figure(Run(SQUALL, "wordcount-combined"), ACKED, "words_per_sec")
STATE = Figure(Run(SQUALL, "wordcount-state"), CHECKPOINTED)
NULL = squall("null")

TIMELY_COLUMNAR = Figure(Run(TIMELY, "wordcount-columnar"), UNTRACKED)
TIMELY_STRING = Figure(Run(TIMELY, "wordcount-string"), UNTRACKED)
FLINK_WORDS = Figure(Run(FLINK, "wordcount"), UNTRACKED)
FLINK_STATE = Figure(Run(FLINK, "wordcount-state"), CHECKPOINTED)
STORM_WORDS = Figure(Run(STORM, "wordcount"), ACKED)

SLOW = "wordcount --rate 20000"
P50 = latency(Run(SQUALL, f"{SLOW} --floor 0"))
STEADY = Run(SQUALL, "wordcount --rate 100000 --floor 0")
STEADY_STATE = Run(SQUALL, "wordcount-state --rate 100000 --floor 0")
FAST = Run(SQUALL, "wordcount --rate 1000000")
IDLE = Run(SQUALL, "tasks --tasks 500 --rate 0")

# A round makes the runs in this order, so the two sides of a row are close in time.
ROWS = [
    Row("wordcount against Storm", WORDS, STORM_WORDS, at_least(20)),
    Row("wordcount against timely columnar", WORDS, TIMELY_COLUMNAR, at_least(1)),
    Row("wordcount-combined against timely columnar", COMBINED, TIMELY_COLUMNAR, at_least(2)),
    Row("wordcount against timely String", WORDS, TIMELY_STRING, at_least(2)),
    Row(
        "wordcount, acked against not",
        WORDS,
        Figure(Run(SQUALL, "wordcount --no-ack"), UNTRACKED),
        at_least(0.85),
    ),
    Row(
        "wordcount, two executors against one",
        WORDS,
        squall("wordcount --executors 1"),
        at_least(1.7),
    ),
    Row(
        "wordcount, two workers against one", squall("wordcount --workers 2"), WORDS, at_least(0.7)
    ),
    Row("wordcount against Flink", WORDS, FLINK_WORDS, at_least(5)),
    Row("wordcount against Flink's keyed state", WORDS, FLINK_STATE, None),
    Row("wordcount-state against Flink's keyed state", STATE, FLINK_STATE, at_least(5)),
    Row("wordcount-state against wordcount", STATE, WORDS, at_least(0.85)),
    Row("null against Storm", NULL, Figure(Run(STORM, "null"), ACKED), at_least(15)),
    Row("null against timely", NULL, Figure(Run(TIMELY, "null"), UNTRACKED), at_least(0.3)),
    Row("null against Flink", NULL, Figure(Run(FLINK, "null"), UNTRACKED), None),
    Row(
        "null against timely, two processes",
        squall("null --workers 2"),
        Figure(Run(TIMELY, "null --workers 2"), UNTRACKED),
        at_least(0.3),
    ),
    Row(
        "1 KB tuples, two workers",
        Figure(Run(SQUALL, "payload --bytes 1K --workers 2"), ACKED, "bytes_per_sec", "GB/s", 1e-9),
        None,
        at_least(1.5),
    ),
    Row(
        "500 tasks against 4",
        squall("tasks --tasks 500"),
        squall("tasks --tasks 4"),
        at_least(0.5),
    ),
    Row(
        "500 tasks against 4, grouped by key",
        squall("tasks --tasks 500 --keyed"),
        squall("tasks --tasks 4 --keyed"),
        at_least(0.5),
    ),
    Row("p50 at 20,000 lines/s against Storm", P50, latency(Run(STORM, SLOW)), at_most(0.05)),
    Row(
        "p50 at 20,000 lines/s against Flink",
        P50,
        latency(Run(FLINK, SLOW), UNTRACKED),
        at_most(0.05),
    ),
    Row("p50 at 100,000 lines/s", latency(STEADY), None, at_most(10)),
    Row(
        "p50 at 100,000 lines/s, with state against without",
        latency(STEADY_STATE, CHECKPOINTED),
        latency(STEADY),
        None,
    ),
    Row(
        "p99 at 100,000 lines/s, with state against without",
        latency(STEADY_STATE, CHECKPOINTED, "p99_us"),
        latency(STEADY, path="p99_us"),
        None,
    ),
    Row(
        "p50 at 100,000 lines/s, two workers",
        latency(Run(SQUALL, "wordcount --rate 100000 --floor 0 --workers 2")),
        None,
        at_most(200),
    ),
    Row(
        "p99 at 1,000,000 lines/s against the machine's floor",
        latency(FAST, path="p99_us"),
        latency(FAST, "", "floor.p99_us"),
        at_most(2),
    ),
    Row("idle CPU, 500 tasks", Figure(IDLE, ACKED, "cpu_cores", "% core", 100), None, at_most(1)),
    Row("idle memory, 500 tasks", Figure(IDLE, ACKED, "rss_mb", "MB", 1), None, at_most(50)),
    Row(
        "start to first ack",
        Figure(Run(SQUALL, "null --warm-up 0 --for 0.2"), ACKED, "first_ack_ms", "ms", 1),
        None,
        at_most(50),
    ),
]

CHART = {
    "Squall, with a combiner": COMBINED,
    "Squall": WORDS,
    "timely, columnar": TIMELY_COLUMNAR,
    "timely, String": TIMELY_STRING,
    "Flink": FLINK_WORDS,
    "Flink, keyed state": FLINK_STATE,
    "Storm": STORM_WORDS,
}
