"""A swallowed cancellation is only a warning where a task of its own just ends."""

import pytest

from deadline_lint import engine

TIMER = """\
import asyncio


async def close_later(session):
    try:
        await asyncio.sleep(30)
    except asyncio.CancelledError:
        {handling}
    await session.close()


async def leave(session):
    {use}
"""
SPAWNED = "session.timer = asyncio.create_task(close_later(session))"


@pytest.mark.parametrize(
    ("handling", "use", "severity"),
    [
        ("return", SPAWNED, "warning"),
        ("pass", SPAWNED, "error"),
        ("return", "await close_later(session)", "error"),
        ("return", "await asyncio.wait_for(close_later(session), session.cap)", "error"),
        ("return", "session.supervise(close_later(session))", "warning"),
        ("return", "await session.start_task(close_later)", "warning"),
        ("return", "session.register(close_later)", "error"),
        ("return False", "if not await close_later(session): return", "warning"),
        ("return False", "if await close_later(session): await session.bill()", "error"),
    ],
)
def test_a_cancelled_timer(handling, use, severity, tmp_path):
    (tmp_path / "pyproject.toml").touch()
    (tmp_path / "service.py").write_text(TIMER.format(handling=handling, use=use))
    findings = engine.check([tmp_path], engine.Options(use_cache=False, jobs=1)).findings
    assert [(each.code, each.severity) for each in findings] == [("DL401", severity)]
