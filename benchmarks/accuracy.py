"""Scores deadline-lint and Ruff on the labelled sites, or draws findings to be read.

python benchmarks/accuracy.py score FOLDER
python benchmarks/accuracy.py draw FOLDER --seed 1 --size 150
"""

import argparse
import csv
import json
import random
import subprocess
import sys
from collections import Counter, defaultdict
from collections.abc import Callable
from itertools import chain, islice, zip_longest
from pathlib import Path

from deadline_lint import engine
from deadline_lint.findings import Finding

LABELS = Path(__file__).parent / "corpus" / "labels.tsv"
# Each Ruff rule that can point at one of our faults, and the rule that it is credited for.
RUFF_RULES = {
    "S113": "DL102",
    "BLE001": "DL401",
    "E722": "DL401",
    "B012": "DL401",
    "RUF006": "DL404",
}

# A path within the application, a rule, and a line.
Reported = set[tuple[str, str, int]]


def findings_in(application: Path) -> list[Finding]:
    return engine.check([application], engine.Options(use_cache=False, with_fixes=False)).findings


def by_deadline_lint(application: Path) -> Reported:
    return {
        (_relative(each.path, application), each.code, each.line)
        for each in findings_in(application)
    }


def by_ruff(application: Path) -> Reported:
    options = [
        "--isolated",
        "--no-cache",
        "--exit-zero",
        "--target-version",
        "py314",
        "--output-format",
        "json",
    ]
    command = [
        sys.executable,
        "-m",
        "ruff",
        "check",
        *options,
        "--select",
        ",".join(RUFF_RULES),
        str(application),
    ]
    printed = subprocess.run(command, capture_output=True, check=True).stdout
    return {
        (
            _relative(each["filename"], application),
            RUFF_RULES[each["code"]],
            each["location"]["row"],
        )
        for each in json.loads(printed)
        if each["code"] in RUFF_RULES
    }


def _relative(path: str, application: Path) -> str:
    return Path(path).relative_to(application).as_posix()


def score(folder: Path, tool: Callable[[Path], Reported]) -> str:
    with LABELS.open(encoding="utf-8", newline="") as file:
        labels = list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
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


def draw(folder: Path, seed: int, size: int) -> list[Finding]:
    """One finding of each rule in turn, so that the usual rules do not crowd out the rare ones."""
    by_rule: dict[str, list[Finding]] = defaultdict(list)
    for application in sorted(folder.iterdir()):
        for finding in findings_in(application):
            by_rule[finding.code].append(finding)
    chance = random.Random(seed)
    shuffled = [chance.sample(group, len(group)) for _, group in sorted(by_rule.items())]
    in_turn = filter(None, chain.from_iterable(zip_longest(*shuffled)))
    return sorted(islice(in_turn, size), key=lambda each: (each.code, each.path, each.line))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=["score", "draw"])
    parser.add_argument("folder", type=Path, help="from benchmarks/download.py")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--size", type=int, default=150)
    arguments = parser.parse_args()
    folder = arguments.folder.resolve()
    if arguments.task == "score":
        print("deadline-lint:", score(folder, by_deadline_lint))
        print("Ruff:", score(folder, by_ruff))
        return
    for each in draw(folder, arguments.seed, arguments.size):
        print(_relative(each.path, folder), each.line, each.code, each.severity, sep="\t")


if __name__ == "__main__":
    main()
