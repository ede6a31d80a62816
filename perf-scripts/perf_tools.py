"""What the scripts that run `perf` share: building a subject, recording it, and drawing."""

import argparse
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# A folder of its own, since debug information would undo the usual release build.
TARGET = ROOT / "target/perf"


def run(*command: str | Path, cwd: Path | None = None, feed: bytes | None = None) -> bytes:
    """Returns a command's output, or exits if it fails."""
    try:
        done = subprocess.run(command, cwd=cwd, input=feed, stdout=subprocess.PIPE)
    except OSError as error:
        sys.exit(f"cannot run {command[0]}: {error.strerror}")
    # A job exits with 3 when it is stopped before the end of its input.
    if done.returncode not in (0, 3):
        sys.exit(f"this failed with {done.returncode}: {shlex.join(map(str, command))}")
    return done.stdout


def add_subject(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("subject", help="a workload of squall-bench, an example, or a job's path")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, help="the subject's own")


def svg_file(name: str) -> Path:
    path = Path(name)
    if path.suffix.lower() != ".svg" or not os.access(path.parent, os.W_OK):
        raise argparse.ArgumentTypeError("it must end in .svg, in a folder that can be written")
    return path


def is_workload(subject: str) -> bool:
    return "/" not in subject


def build(subject: str, source: Path = ROOT, target: Path = TARGET) -> list[str]:
    """Returns the start of the subject's command, having built it unless it is a job's path."""
    if is_workload(subject):
        # The threads that measure the floor would be taken for the workload's.
        what, executable, first = ["--package=squall-bench"], "squall-bench", [subject, "--floor=0"]
    elif subject.startswith("examples/"):
        name = Path(subject).stem
        what, executable, first = [f"--example={name}"], f"examples/{name}", []
    else:
        return [subject]
    debug = "--config=profile.release.debug='limited'"
    run("cargo", "build", "--release", debug, *what, "--target-dir", target, cwd=source)
    return [str(target / "release" / executable), *first]


def require_tools(*tools: str) -> None:
    """Exits before minutes of building if a tool is missing."""
    for tool in tools:
        if not shutil.which(tool):
            remedy = "apt install linux-perf" if tool == "perf" else "cargo install inferno"
            sys.exit(f"{tool} is missing; get it with `{remedy}`")


def record(command: list[str]) -> bytes:
    """Samples a command and all that it starts, and returns the folded stacks."""
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "perf.data")
        sampling = [
            "--event=cpu-clock",
            "--freq=499",
            "--call-graph=dwarf,16384",
            "--no-buildid-cache",
        ]
        output = run("perf", "record", *sampling, "--output", data, "--", *command)
        sys.stdout.buffer.write(output)
        samples = run("perf", "script", "--input", data)
    return run("inferno-collapse-perf", "--all", feed=samples)


def draw(stacks: bytes, title: str, file: Path) -> None:
    file.write_bytes(run("inferno-flamegraph", f"--title={title}", "--countname=ns", feed=stacks))
    print(f"The flamegraph is in {file}; open it in a browser.", file=sys.stderr)
