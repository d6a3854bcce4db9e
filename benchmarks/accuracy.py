"""Measures deadline-lint against labels, or draws findings to be read. See docs/accuracy.md.

python benchmarks/accuracy.py score FOLDER LABELS
python benchmarks/accuracy.py endpoints FOLDER HANDLERS
python benchmarks/accuracy.py draw APPLICATION... --seed 1 --size 150
"""

import argparse
import csv
import json
import random
import subprocess
import sys
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from itertools import chain, islice, zip_longest
from operator import itemgetter
from pathlib import Path
from typing import Any

from deadline_lint import engine
from deadline_lint.semantics.entry_points.endpoints import endpoints_in

# Each Ruff rule that can point at one of our faults, and the rule that it is credited for.
RUFF_RULES = {
    "S113": "DL102",
    "BLE001": "DL401",
    "E722": "DL401",
    "B012": "DL401",
    "RUF006": "DL404",
    "ASYNC210": "DL407",
    "ASYNC212": "DL407",
    "ASYNC220": "DL407",
    "ASYNC221": "DL407",
    "ASYNC222": "DL407",
    "ASYNC251": "DL407",
}

# A path within the application, a rule, and a line.
Reported = set[tuple[str, str, int]]
# One entry of `--format json`.
Finding = dict[str, Any]


def printed_by(application: Path, *command: str) -> bytes:
    # -I keeps the application's folder off the import path.
    python = [sys.executable, "-I", "-m"]
    run = subprocess.run([*python, *command], cwd=application, stdout=subprocess.PIPE)
    if run.returncode not in (0, 1) or not run.stdout:
        sys.exit(f"{command[0]} failed in {application}")
    return run.stdout


def findings_in(application: Path, reports: Path | None) -> list[Finding]:
    kept = reports and reports / f"{application.name}.json"
    if kept and kept.exists():
        return json.loads(kept.read_bytes())["findings"]
    report = printed_by(application, "deadline_lint", "check", "--format=json", "--no-cache")
    if kept:
        kept.parent.mkdir(parents=True, exist_ok=True)
        kept.write_bytes(report)
    return json.loads(report)["findings"]


def by_deadline_lint(application: Path, reports: Path | None) -> Reported:
    return {
        (each["path"], each["code"], each["line"]) for each in findings_in(application, reports)
    }


def by_ruff(application: Path) -> Reported:
    options = ["-q", "--isolated", "--no-cache", "--target-version=py314", "--output-format=json"]
    report = printed_by(application, "ruff", "check", *options, "--select", ",".join(RUFF_RULES))
    return {
        (
            _relative(each["filename"], application),
            RUFF_RULES[each["code"]],
            each["location"]["row"],
        )
        for each in json.loads(report)
        if each["code"] in RUFF_RULES
    }


def _relative(path: str, application: Path) -> str:
    return Path(path).relative_to(application.resolve()).as_posix()


def rows_of(table: Path) -> list[dict[str, str]]:
    with table.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))


def score(folder: Path, labels: list[dict[str, str]], tool: Callable[[Path], Reported]) -> str:
    reported = {name: tool(folder / name) for name in {label["package"] for label in labels}}
    total = Counter(label["verdict"] for label in labels)
    fired = Counter(
        label["verdict"]
        for label in labels
        if any(
            (label["path"], label["code"], line) in reported[label["package"]]
            for line in range(int(label["line"]), int(label["end_line"]) + 1)
        )
    )
    return (
        f"found {fired['report']}/{total['report']}, false alarms {fired['quiet']}/{total['quiet']}"
    )


def print_scores(folder: Path, labels: Path, reports: Path | None) -> None:
    rows = rows_of(labels)
    print("deadline-lint:", score(folder, rows, partial(by_deadline_lint, reports=reports)))
    print("Ruff:", score(folder, rows, by_ruff))


def _endpoint_functions(project: Any, module: Any) -> list[tuple[str, int]]:
    return [
        (function.module.path, function.node.line)
        for endpoint in endpoints_in(project, module)
        for function in (endpoint.handler.function, *endpoint.actions)
    ]


def print_endpoints(folder: Path, handlers: Path) -> None:
    """How many of the handlers that each application declares some endpoint runs as its own."""
    declared = defaultdict(set)
    for row in rows_of(handlers):
        declared[row["package"]].add((row["path"], int(row["line"])))
    for name, places in declared.items():
        options = engine.Options(use_cache=False)
        found = engine.map_files([(folder / name).resolve()], options, _endpoint_functions)
        print(f"{name}: {len(places.intersection(found))}/{len(places)}")


def _lot(seed: int, finding: Finding) -> float:
    """Depends on no other finding, so most verdicts still apply after a rule has changed."""
    place = itemgetter("package", "path", "line", "column", "code")(finding)
    return random.Random(f"{seed} {place}").random()


def print_draw(applications: list[Path], seed: int, size: int, reports: Path | None) -> None:
    """One finding of each rule in turn, so that the usual rules do not crowd out the rare ones."""
    by_rule = defaultdict(list)
    for application in applications:
        for finding in findings_in(application, reports):
            by_rule[finding["code"]].append(finding | {"package": application.name})
    shuffled = [sorted(group, key=partial(_lot, seed)) for _, group in sorted(by_rule.items())]
    in_turn = filter(None, chain.from_iterable(zip_longest(*shuffled)))
    columns = ("package", "path", "line", "code", "severity", "message")
    for each in sorted(islice(in_turn, size), key=itemgetter("code", "package", "path", "line")):
        print(*itemgetter(*columns)(each), sep="\t")
        for step in each["trace"]:
            print(f"    {step['path']}:{step['line']} {step['note']}")


def main() -> None:
    keeping = argparse.ArgumentParser(add_help=False)
    keeping.add_argument("--reports", type=Path, help="keep each run's JSON here, and reuse it")
    downloaded = argparse.ArgumentParser(add_help=False)
    downloaded.add_argument("folder", type=Path, help="from benchmarks/download.py")
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    tasks = parser.add_subparsers(required=True)

    scoring = tasks.add_parser("score", parents=[downloaded, keeping])
    scoring.add_argument("labels", type=Path)
    scoring.set_defaults(task=print_scores)

    counting = tasks.add_parser("endpoints", parents=[downloaded])
    counting.add_argument("handlers", type=Path)
    counting.set_defaults(task=print_endpoints)

    drawing = tasks.add_parser("draw", parents=[keeping])
    drawing.add_argument("applications", type=Path, nargs="+")
    drawing.add_argument("--seed", type=int, default=1)
    drawing.add_argument("--size", type=int, default=150)
    drawing.set_defaults(task=print_draw)

    arguments = vars(parser.parse_args())
    arguments.pop("task")(**arguments)


if __name__ == "__main__":
    main()
