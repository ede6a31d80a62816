"""Usage: in_virtualenv.py REQUIREMENTS COMMAND...

Becomes the command, inside a virtualenv that is built from the requirements once on each host.
"""

import fcntl
import hashlib
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

# Changes when virtualenvs in the cache are no longer what this script would build.
FORMAT = 1
INCLUDE = re.compile(r"\s*(?:-[rc]|--requirement|--constraint)[\s=]*(\S+)")
LOCAL_PACKAGE = re.compile(r"\s*(?:(?:-e|--editable)[\s=]*)?([^\s#\[]*[./][^\s\[]*)")
BY_PRODUCT = re.compile(r"\..*|build|dist|__pycache__|.*\.egg-info")


def ingredients(requirements: Path, base: Path, seen: set[Path]) -> Iterator[bytes]:
    """The contents of a requirements file, and of the files and local packages that it names."""
    seen.add(requirements)
    content = requirements.read_bytes()
    yield content
    for line in content.decode("utf-8-sig", errors="replace").splitlines():
        if match := INCLUDE.match(line):
            included = (requirements.parent / match[1]).resolve()
            if included.is_file() and included not in seen:
                yield from ingredients(included, base, seen)
        elif (match := LOCAL_PACKAGE.match(line)) and os.path.exists(base / match[1]):
            # An editable package stays where it is, so its place counts too.
            yield bytes(base)
            yield from sources(base / match[1])


def sources(path: Path) -> Iterator[bytes]:
    if path.is_file():
        yield os.fsencode(path.name) + path.read_bytes()
    elif path.is_dir() and not (path / "pyvenv.cfg").exists():
        for entry in sorted(path.iterdir()):
            if not BY_PRODUCT.fullmatch(entry.name):
                yield from sources(entry)


def cache() -> Path:
    if own := os.environ.get("SQUALL_CACHE"):
        return Path(own).resolve()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "squall"


def build(requirements: Path) -> Path:
    digest = hashlib.sha256(f"{FORMAT} {sys.base_prefix} {sys.version}".encode())
    for ingredient in ingredients(requirements, requirements.parent, set()):
        digest.update(hashlib.sha256(ingredient).digest())
    home = cache() / "virtualenvs" / digest.hexdigest()[:24]
    home.parent.mkdir(parents=True, exist_ok=True)
    with open(home.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (home / "complete").exists():
            print(f"building a virtualenv from {requirements} in {home}", file=sys.stderr)
            python = os.path.realpath(sys.executable)
            install = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "-r"]
            run([python, "-I", "-m", "venv", "--clear", str(home)], requirements)
            run([str(home / "bin/python"), "-I", *install, str(requirements)], requirements)
            (home / "complete").touch()
    return home


def run(command: list[str], requirements: Path) -> None:
    """Runs a step away from standard input and output, which belong to the protocol."""
    if subprocess.call(command, cwd=requirements.parent, stdin=subprocess.DEVNULL, stdout=2):
        sys.exit(f"cannot build a virtualenv from {requirements}")


def main() -> None:
    requirements, *command = sys.argv[1:]
    try:
        home = build(Path(requirements).resolve())
        os.environ["VIRTUAL_ENV"] = str(home)
        os.environ["PATH"] = os.pathsep.join([str(home / "bin"), *os.get_exec_path()])
        os.execvp(command[0], command)
    except OSError as error:
        sys.exit(f"cannot run {command[0]} in a virtualenv: {error}")


main()
