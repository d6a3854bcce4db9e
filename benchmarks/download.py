"""Unpacks the Python files of the applications in a list. Nothing is installed or run.

python benchmarks/download.py FOLDER [LIST]
"""

import argparse
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile

CORPUS = Path(__file__).parent / "corpus" / "packages.txt"
# Wheels only: pip would run a source distribution's build code to learn its version.
WHEEL_ONLY = ["--no-deps", "--only-binary", ":all:", "--ignore-requires-python"]


def download(pin: str, folder: Path) -> None:
    with TemporaryDirectory() as wheels:
        command = [sys.executable, "-m", "pip", "download", "-q", *WHEEL_ONLY, "-d", wheels, pin]
        subprocess.run(command, check=True)
        (wheel,) = Path(wheels).iterdir()
        with ZipFile(wheel) as archive:
            for member in archive.namelist():
                if member.endswith(".py"):
                    archive.extract(member, folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="somewhere outside this repository")
    parser.add_argument("list", type=Path, nargs="?", default=CORPUS)
    arguments = parser.parse_args()
    for pin in arguments.list.read_text().split():
        target = arguments.folder / pin.split("==")[0]
        if not target.exists():
            download(pin, target)


if __name__ == "__main__":
    main()
