"""How each engine is built and launched. Each prints one JSON object, with the same keys."""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
PEERS = ROOT / "bench/peers"
JAVA = str(Path(os.environ["JAVA_HOME"], "bin/java")) if "JAVA_HOME" in os.environ else "java"
JDK = 25
PATIENCE_SECS = 60

Report = dict[str, Any]


class RunFailed(Exception):
    pass


@dataclass(frozen=True)
class Plan:
    """What all runs share."""

    text: Path
    seconds: int
    jvm_warm_up: int
    scratch: Path

    def words_per_line(self) -> float:
        text = self.text.read_bytes()
        return len(text.split()) / len(text.splitlines())


@dataclass(frozen=True)
class Crate:
    name: str
    workspace: Path
    flags: str = ""

    def build(self) -> None:
        # Cargo finds a workspace's compiler flags from the current directory.
        command = ["cargo", "build", "--release", "--target-dir=target", "-p", self.package]
        subprocess.run(command, cwd=self.workspace, check=True)

    @property
    def package(self) -> str:
        return f"{self.name.lower()}-bench"

    def command(self, plan: Plan) -> list[str]:
        return [f"target/release/{self.package}", *self.flags.split()]


@dataclass(frozen=True)
class Jvm:
    name: str
    workspace: Path

    def build(self) -> None:
        command = ["mvn", "--batch-mode", "--quiet", "--also-make", "-pl", self.workspace.name]
        subprocess.run([*command, "package"], cwd=PEERS, stdout=sys.stderr, check=True)

    def command(self, plan: Plan) -> list[str]:
        java = [JAVA, f"-Djava.io.tmpdir={plan.scratch}", "@jvm.options"]
        return [*java, "--warm-up", str(plan.jvm_warm_up)]


@dataclass(frozen=True)
class Run:
    engine: Crate | Jvm
    arguments: str

    def __str__(self) -> str:
        return f"{self.engine.name} {self.arguments}"

    @property
    def reads_text(self) -> bool:
        return self.arguments.startswith("wordcount")

    def measure(self, plan: Plan) -> Report:
        """Launches the engine afresh, and adds the launch's whole time to its report."""
        command = [*self.engine.command(plan), *self.arguments.split()]
        if "--for" not in command:
            command += ["--for", str(plan.seconds)]
        if self.reads_text:
            command += ["--input", str(plan.text)]
        start = time.monotonic()
        try:
            done = subprocess.run(
                command,
                cwd=self.engine.workspace,
                capture_output=True,
                text=True,
                timeout=plan.seconds + plan.jvm_warm_up + PATIENCE_SECS,
            )
        except subprocess.TimeoutExpired:
            raise RunFailed("it did not end") from None
        wall_ms = (time.monotonic() - start) * 1e3
        if done.returncode != 0:
            raise RunFailed(f"exit code {done.returncode}\n{done.stderr.rstrip()}")
        report: Report = json.loads(done.stdout)
        if not report["verified"]:
            raise RunFailed("its totals were not verified")
        if not report["sink_per_sec"] and report.get("offered_per_sec") != 0:
            raise RunFailed("it delivered nothing")
        if self.reads_text and "spout_per_sec" in report:
            # Behind a combiner, the sinks get partial counts in place of words.
            report["words_per_sec"] = report["spout_per_sec"] * plan.words_per_line()
        return {**report, "wall_ms": wall_ms}


SQUALL = Crate("Squall", ROOT, "--json")
TIMELY = Crate("timely", PEERS / "timely")
FLINK = Jvm("Flink", PEERS / "flink")
STORM = Jvm("Storm", PEERS / "storm")


def generate_text(file: Path) -> None:
    """Writes the text that squall-bench generates, which the JVMs cannot."""
    command = "cargo run --quiet -p squall-bench-text --example generate"
    file.write_bytes(subprocess.check_output(command.split(), cwd=ROOT))


def java_version() -> str:
    version = subprocess.check_output([JAVA, "--version"], text=True).splitlines()[0]
    if int(re.findall(r"\d+", version)[0]) < JDK:
        raise ValueError(f"Flink and Storm need JDK {JDK}, not {version}; set JAVA_HOME")
    return version
