"""No shortcut, and no edit that keeps a program's meaning, changes the findings."""

import os
from collections import Counter
from random import Random

import pytest

from engine import rewrites
from engine.projects import check, copy_of, fixture_projects, positions

SEED = int(os.environ.get("FUZZ_SEED", 0))


@pytest.fixture(params=fixture_projects(), ids=lambda folder: folder.name)
def project(request, tmp_path):
    return copy_of(request.param, tmp_path)


def test_parsing_in_parts_equals_parsing_whole(project):
    assert check(project) == check(project, sliced=False)


def test_cold_warm_and_two_jobs_are_equal(project):
    expected = check(project)
    assert check(project, use_cache=True, jobs=2) == expected
    assert check(project, use_cache=True) == expected
    # Another question, so that the answer is worked out again from the parts that were stored.
    assert check(project, use_cache=True, ignore=("DL001",)) == [
        each for each in expected if each.code != "DL001"
    ]


def test_one_file_alone_equals_its_share_of_the_project(project):
    expected, files = check(project, use_cache=True), sorted(project.rglob("*.py"))
    for file in Random(SEED).sample(files, min(len(files), 8)):
        share = [finding for finding in expected if finding.path == str(file)]
        assert check(file, use_cache=True) == share


@pytest.mark.parametrize(
    "rewrite",
    [rewrites.reformat, rewrites.add_comments, rewrites.rename_locals, rewrites.alias_imports],
)
def test_a_rewrite_keeps_the_findings(project, rewrite):
    def summary():
        found = check(project)
        return Counter((os.path.relpath(f.path, project), f.function, f.code) for f in found)

    before, random = summary(), Random(SEED)
    for file in sorted(project.rglob("*.py")):
        if (str(file.relative_to(project)), "", "DL001") not in before:
            file.write_text(rewrite(file.read_text("utf-8"), random), "utf-8")
    after = summary()
    assert (sorted(before - after), sorted(after - before)) == ([], [])


def test_a_loop_that_only_its_variable_shows_to_be_a_retry_is_parsed(tmp_path):
    source = """import requests

def send(policy, log, cap):
    for attempt in policy:
        log.debug(attempt)
        try:
            return requests.post("https://tides.example.test", timeout=cap)
        except requests.Timeout:
            pass
"""
    assert positions(tmp_path, source, select=("DL201",)) == [(4, 5, "DL201")]
