"""Compares a normal run with one that parses everything, and prints the findings that differ.

python benchmarks/shortcuts.py FOLDER...
"""

import argparse
from pathlib import Path

from deadline_lint import engine


def places(folder: Path, sliced: bool) -> set[str]:
    options = engine.Options(use_cache=False, with_fixes=False, with_traces=False, sliced=sliced)
    findings = engine.check([folder], options).findings
    return {f"{each.path}:{each.line}:{each.column} {each.code}" for each in findings}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    for folder in parser.parse_args().folders:
        normal, whole = places(folder, sliced=True), places(folder, sliced=False)
        print(f"{folder.name}: {len(normal & whole)} of {len(whole)}", flush=True)
        for place in sorted(normal ^ whole):
            print(f"  {'missed' if place in whole else 'extra '} {place}")


if __name__ == "__main__":
    main()
