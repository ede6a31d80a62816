"""Usage: describe_streamparse.py TOPOLOGY.py ENVIRONMENT SERIALIZER

Prints a streamparse topology as Flux does, in JSON, with Squall's short form for scripts.
"""

import importlib
import json
import os
import sys
from pathlib import Path
from typing import Any


def load(file: Path) -> Any:
    sys.path[:0] = ["src"]
    sys.path.append(str(file.parent))
    base = importlib.import_module("streamparse").Topology
    # It is loaded by its path, since a module in src/ often has the same name.
    module: dict[str, Any] = {"__name__": file.stem, "__file__": str(file)}
    exec(compile(file.read_bytes(), file, "exec"), module)
    found = [it for it in module.values() if isinstance(it, type) and issubclass(it, base)]
    found = [it for it in found if it is not base]
    own = [it for it in found if it.__module__ == file.stem]
    if not found:
        sys.exit(f"{file} has no subclass of streamparse.Topology")
    return (own or found)[0]


def describe(spec: Any, environment: str, serializer: str) -> dict[str, Any]:
    if isinstance(spec.par, dict) and environment not in spec.par:
        sys.exit(f"`{spec.name}` has no parallelism for the environment `{environment}`")
    shell = spec.component_object.shell
    streams = {name: stream.output_fields for name, stream in spec.outputs.items()}
    options: dict[str, Any] = {"folder": "src", "streams": streams}
    if shell.execution_command == "streamparse_run":
        options["command"] = ["streamparse_run", "--serializer", serializer, shell.script]
        options["serializer"] = serializer
    else:
        options["command"] = [word for word in (shell.execution_command, shell.script) if word]
    return {
        "id": spec.name,
        "use": "shell",
        "with": options,
        "parallelism": spec.par[environment] if isinstance(spec.par, dict) else spec.par,
        "config": json.loads(spec.config),
    }


def main() -> None:
    file, environment, serializer = sys.argv[1:]
    # What the project prints as it is imported must not mix with the description.
    with open(os.dup(1), "w") as output:
        os.dup2(2, 1)
        topology = load(Path(file))
        flux = topology.to_flux_dict(Path(file).stem)
        scripts = {spec.name: spec for spec in topology.specs if spec.component_object.shell}
        for kind in ("spouts", "bolts"):
            flux[kind] = [
                describe(scripts[it["id"]], environment, serializer) if it["id"] in scripts else it
                for it in flux.get(kind, [])
            ]
        json.dump({**flux, "config": topology.config}, output, indent=2)


main()
