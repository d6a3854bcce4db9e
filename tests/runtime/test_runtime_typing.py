import subprocess
import sys

USAGE = """
from datetime import timedelta
from typing import assert_type

import httpx

import deadlines
from deadlines import remaining


async def fetch(url: str) -> bytes:
    return b""


async def use(setting: float | None) -> None:
    assert_type(remaining(5), float)
    assert_type(remaining(), float | None)
    assert_type(remaining(setting), float | None)
    assert_type(remaining((3, 5)), tuple[float, float])
    assert_type(remaining(timedelta(seconds=1)), timedelta)
    assert_type(remaining(httpx.Timeout(5), raises=httpx.ReadTimeout), httpx.Timeout)
    assert_type(deadlines.remaining_ms(500), int)
    assert_type(await deadlines.detached(fetch("")), bytes)
    assert_type(await deadlines.detached(fetch)(""), bytes)
    assert_type(await deadlines.within(1)(fetch)(""), bytes)
    assert_type(await deadlines.reading(fetch, raises=OSError)(""), bytes)
    assert_type(deadlines.writing(httpx.Client)(), httpx.Client)
    assert_type(await deadlines.bookkeeping()(fetch)(""), bytes)
    deadlines.asgi.DeadlineMiddleware(use, 2, cancel=["*"], mode="observe")
    deadlines.asgi.DeadlineMiddleware(use, 2, mode="watch")  # type: ignore[arg-type]
    deadlines.misspelt  # type: ignore[attr-defined]
"""


def test_callers_keep_their_types(tmp_path):
    (tmp_path / "usage.py").write_text(USAGE)
    command = [sys.executable, "-m", "mypy", "--strict", "usage.py"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout
