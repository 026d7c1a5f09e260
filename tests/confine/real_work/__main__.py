"""Runs each piece of work plain and then confined, and compares."""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path

from . import toolchains
from .table import QUICK, TABLE
from .trial import Json
from .work import Agent, Work

NAMESPACES = ["unshare", "--mount", "--net", "--ipc", "--pid", "--mount-proc", "--kill-child"]


def run_trial(name: str, how: str, tools: Path, myclaw: Path) -> Json:
    """Whatever the trial leaves running ends with its shell, which also reaps orphans."""
    trial = [sys.executable, "-B", "-m", "real_work.trial", name, how, str(tools), str(myclaw)]
    variables = {"PATH": "/usr/sbin:/usr/bin", "PYTHONPATH": str(Path(__file__).parent.parent)}
    with tempfile.TemporaryDirectory(dir=tools) as folder:
        words = [*NAMESPACES, "bash", "-c", '"$@"; exit', "-", *trial]
        result: Json = json.loads(subprocess.check_output(words, cwd=folder, env=variables))
        return result


def faults(work: Work, plain: Json, confined: Json) -> Iterator[str]:
    for step, expected, found in zip(work.steps, plain["steps"], confined["steps"], strict=True):
        command = step if isinstance(step, str) else step.command
        cards = list(step.cards) if isinstance(step, Agent) else []
        if expected["status"] != 0:
            yield f"`{command}` fails plain:\n{expected['output']}"
            return
        elif (found["status"], found["output"]) != (0, expected["output"]):
            yield f"`{command}` gives plain:\n{expected['output']}"
            yield f"and confined, with status {found['status']}:\n{found['output']}"
        if len(found["cards"]) != len(cards) or not all(map(fnmatch, found["cards"], cards)):
            yield f"`{command}` has the cards {found['cards']}, not {cards}"
    paths = sorted({path for path, _ in plain["files"].items() ^ confined["files"].items()})
    if paths:
        yield f"{len(paths)} paths differ: {paths[:8]}"


def main() -> int:
    parser = argparse.ArgumentParser(prog="real-work", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="WORK", help=f"of: {', '.join(TABLE)}")
    parser.add_argument("--quick", action="store_true", help="the part that CI runs")
    parser.add_argument("--runs", type=int, default=1, help="confined runs of each")
    parser.add_argument("--show", action="store_true", help="print what each command gives plain")
    parser.add_argument("--tools", type=Path, required=True, help="the folder to install into")
    parser.add_argument("--myclaw", type=Path, required=True, help="the program to try")
    options = parser.parse_args()
    names = options.names or (QUICK if options.quick else list(TABLE))
    if unknown := set(names) - set(TABLE):
        parser.error(f"the table has no {', '.join(unknown)}: see --help")
    places, failed = (options.tools.resolve(), options.myclaw.resolve()), 0
    for name in names:
        toolchains.install(TABLE[name].toolchains.split(), places[0])
        plain = run_trial(name, "plain", *places)
        if options.show:
            print(*(step["output"] for step in plain["steps"]), sep="--\n")
        runs = (run_trial(name, "confined", *places) for _ in range(options.runs))
        found = next(filter(None, (list(faults(TABLE[name], plain, run)) for run in runs)), [])
        print(f"{name}: {'FAILED' if found else 'ok'}", *found, sep="\n  ", flush=True)
        failed += bool(found)
    print(f"{len(names) - failed} passed, {failed} failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
