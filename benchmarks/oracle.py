"""Compares a normal run with the oracle, and prints the findings on which they differ.

The oracle parses every file whole, builds its index from nodes, checks every function, and has
none of the bounds that only save time.

python benchmarks/oracle.py FOLDER...
"""

import argparse
from pathlib import Path

from deadline_lint import engine


def places(folder: Path, sliced: bool) -> set[str]:
    options = engine.Options(
        use_cache=False,
        jobs=1,
        with_fixes=False,
        with_traces=False,
        counts_handlers=False,
        sliced=sliced,
    )
    findings = engine.check([folder], options).findings
    return {f"{each.path}:{each.line}:{each.column} {each.code}" for each in findings}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    agreed = total = 0
    for folder in parser.parse_args().folders:
        normal, oracle = places(folder, sliced=True), places(folder, sliced=False)
        agreed, total = agreed + len(normal & oracle), total + len(normal | oracle)
        print(f"{folder.name}: agreed on {len(normal & oracle)} of {len(normal | oracle)}")
        for place in sorted(normal ^ oracle):
            print(f"  {'missed' if place in oracle else 'extra '} {place}", flush=True)
    print(f"all: agreed on {agreed} of {total}, {agreed / max(total, 1):.1%}")


if __name__ == "__main__":
    main()
