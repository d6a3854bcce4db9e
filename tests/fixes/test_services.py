"""Whole small services, run through their frameworks before and after `deadline-fix --budget`."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import servers

SERVICES = Path(__file__).parents[2] / "fixtures" / "services"
DRIVER = Path(__file__).with_name("drive_service.py")


def each_service(folder):
    paths = sorted((SERVICES / folder).glob("*.py"))
    return pytest.mark.parametrize("source", paths, ids=[each.stem for each in paths])


@pytest.fixture(scope="module")
def redis_port():
    try:
        with servers.redis() as port:
            yield port
    except servers.NotInstalled as missing:
        pytest.skip(str(missing))


@pytest.fixture
def drive(root, source, request):
    (root / "service.py").write_text(text := source.read_text())
    if "shop_pb2_grpc" in text:
        shutil.copy(SERVICES / "shop_pb2_grpc.py", root)
    port = request.getfixturevalue("redis_port") if "REDIS_PORT" in text else ""

    def run(*plans, stall=0):
        variables = {"STALL": str(stall), "REDIS_PORT": str(port), "PYTHONDONTWRITEBYTECODE": "1"}
        done = subprocess.run(
            [sys.executable, DRIVER, *map(str, plans)],
            env=os.environ | variables,
            capture_output=True,
            text=True,
            timeout=120,
        )
        results = [*map(json.loads, done.stdout.splitlines())]
        assert len(results) == len(plans), done.stderr
        return results

    return run


@each_service("keeps")
def test_wherever_time_runs_out_a_request_does_all_or_nothing(drive, fix):
    once, twice = drive("once", "twice")
    assert once["status"] == 200
    fix("--budget", "60")
    fix("--budget", "60", "--check")

    in_time, *late = drive("twice", *range(once["calls"] + 1))

    assert in_time["effects"] == twice["effects"]
    for each in late:
        assert each["effects"] == (once if each["status"] >= 500 else twice)["effects"]


@each_service("stops")
def test_a_stalled_wait_ends_at_the_budget(drive, fix):
    (before,) = drive("once", stall=0.6)
    assert before["status"] == 200 and before["seconds"] > 0.6
    fix("--budget", "0.5")

    (after,) = drive("once", stall=8)

    assert after["status"] in (200, 504) and after["seconds"] < 8
