"""Every report of a comparison with where it was made, and the table that sums them up."""

from __future__ import annotations

import json
import os
import platform
import re
import subprocess
from dataclasses import asdict, dataclass, field
from datetime import date
from pathlib import Path
from statistics import median

from .engines import ROOT, Jvm, Report, Run, java_version
from .rows import Figure, Row


@dataclass
class Results:
    context: dict[str, str]
    rounds: list[dict[str, Report]] = field(default_factory=list)

    @staticmethod
    def load(file: Path) -> Results:
        try:
            return Results(**json.loads(file.read_text()))
        except (TypeError, ValueError):
            raise ValueError(f"{file} was not saved by compare-peers") from None

    def save(self, file: Path) -> None:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(asdict(self), indent=1) + "\n")

    def has(self, run: Run) -> bool:
        return all(str(run) in reports for reports in self.rounds)

    def values(self, figure: Figure) -> list[float]:
        return [figure.read(reports[str(figure.run)]) for reports in self.rounds]

    def table(self, rows: list[Row]) -> str:
        lines = [
            "| Row | Squall | Against | Its guarantee | Ratio | Target | Met | Cores busy |",
            "|---|--:|--:|---|--:|---|---|---|",
            *(f"| {' | '.join([*self.cells(row), self.cores(row)])} |" for row in rows),
            "",
            f"Medians of {len(self.rounds)} rounds, with the lowest and highest in brackets.",
            "In the Squall column, every tuple is acked and settings are the defaults.",
            "",
            *(f"- {key}: {value}" for key, value in self.context.items()),
        ]
        return "\n".join(lines)

    def cells(self, row: Row) -> list[str]:
        judged = self.values(row.ours)
        cells = [row.name, f"{spread(judged)} {row.ours.unit}"]
        if row.theirs:
            theirs = self.values(row.theirs)
            judged = [ours / theirs[number] for number, ours in enumerate(judged)]
            cells += [f"{spread(theirs)} {row.theirs.unit}", row.theirs.guarantee, spread(judged)]
        else:
            cells += ["", "", ""]
        if not row.target:
            return [*cells, "", ""]
        return [*cells, str(row.target), "yes" if row.target.is_met(median(judged)) else "no"]

    def cores(self, row: Row) -> str:
        """Ours, then theirs if it tells: spinning buys latency with CPU time."""
        names = [str(run) for run in dict.fromkeys(row.runs[::-1])]
        told = [name for name in names if "cpu_cores" in self.rounds[0][name]]
        used = [median(reports[name]["cpu_cores"] for reports in self.rounds) for name in told]
        return " against ".join(f"{cores:.1f}" for cores in used)


def rounded(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def spread(values: list[float]) -> str:
    return f"{rounded(median(values))} ({rounded(min(values))} to {rounded(max(values))})"


def surroundings(runs: list[Run]) -> dict[str, str]:
    """The commit, the machine and the date."""
    describe = ["git", "describe", "--always", "--dirty", "--abbrev=12"]
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cpu = models[0] if models else platform.machine()
    context = {
        "Commit": subprocess.check_output(describe, cwd=ROOT, text=True).strip(),
        "Machine": f"{cpu}, {len(os.sched_getaffinity(0))} cores, Linux {platform.release()}",
        "Date": date.today().isoformat(),
    }
    if any(isinstance(run.engine, Jvm) for run in runs):
        context["Java"] = java_version()
    return context
