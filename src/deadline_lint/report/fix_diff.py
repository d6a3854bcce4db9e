"""Prints a unified diff: exact bytes for `patch` and `git apply`, or safe text for a terminal."""

import difflib
import io
import os
import sys
from pathlib import Path

from deadline_lint.report.paths import shown_path
from deadline_lint.report.terminal import Painter, Tone

_TONES: dict[bytes, Tone] = {b"+": "good", b"-": "error", b"@": "accent"}
_NO_FINAL_NEWLINE = b"\n\\ No newline at end of file\n"


def diff_lines(name: str, old: bytes, new: bytes) -> list[bytes]:
    # A tab ends a name that has spaces in it.
    label = os.fsencode(name) + b"\t" * (" " in name)
    before, after = io.BytesIO(old).readlines(), io.BytesIO(new).readlines()
    lines = difflib.diff_bytes(difflib.unified_diff, before, after, b"a/" + label, b"b/" + label)
    return [line if line.endswith(b"\n") else line + _NO_FINAL_NEWLINE for line in lines]


def write_diff(file: Path, old: bytes, new: bytes) -> None:
    lines = diff_lines(shown_path(file), old, new)
    if not sys.stdout.isatty():
        sys.stdout.flush()
        sys.stdout.buffer.writelines(lines)
        return
    paint = Painter(sys.stdout)
    for line in b"".join(lines).replace(b"\r\n", b"\n").split(b"\n")[:-1]:
        print(paint(line.decode(errors="backslashreplace").expandtabs(), _TONES.get(line[:1])))
