import json
import shutil

import pytest

from commands import REPOSITORY, fetching, findings, lint, places, run, write_project

CALL = "requests.get(url)"
KNOWN = "--baseline=known.json"


def write(root, *arguments):
    return lint(root, "check", "--write-baseline=known.json", *arguments)


def entries(root):
    document = json.loads((root / "known.json").read_text())
    return [(entry["path"], entry["code"], entry["count"]) for entry in document["findings"]]


@pytest.fixture
def project(tmp_path):
    files = {"b.py": fetching(CALL, "requests.get(url, timeout=5)"), "a.py": fetching(CALL)}
    root = write_project(tmp_path / "project", files)
    assert write(root).returncode == 0
    return root


def test_the_file_is_versioned_and_sorted_with_one_line_an_entry(project):
    text = (project / "known.json").read_text()
    assert json.loads(text)["version"] == 1
    assert entries(project) == [("a.py", "DL102", 1), ("b.py", "DL101", 1), ("b.py", "DL102", 1)]
    assert sum('"path"' in line and '"count"' in line for line in text.splitlines()) == 3
    write(project)
    assert (project / "known.json").read_text() == text


@pytest.mark.parametrize(
    "stored", sorted((REPOSITORY / "fixtures/baselines").iterdir()), ids=lambda path: path.name
)
def test_a_file_that_a_release_wrote_still_covers_all_its_findings(stored, tmp_path):
    root = shutil.copytree(stored, tmp_path / "project")
    result = lint(root, "check", "--baseline=baseline.json")
    assert result.stderr == ""  # none is stale; a later release may find more
    accepted = json.loads((root / "baseline.json").read_text())["findings"]
    assert f"{sum(each['count'] for each in accepted)} more in the baseline" in result.stdout


def test_it_survives_moved_lines_and_reformatting(project):
    reformatted = fetching("x = 1", "requests.get(  # why", "    url,", ")")
    (project / "a.py").write_text(f"# A comment.\n\n{reformatted}")
    result = lint(project, "check", KNOWN)
    assert (result.returncode, result.stderr) == (0, "")
    assert "3 more in the baseline" in result.stdout


def test_a_new_finding_shows_beside_a_known_one(project):
    (project / "a.py").write_text(fetching("requests.post(url)", CALL))
    assert places(project, KNOWN) == [("a.py", 5, "DL102")]


def test_one_more_of_the_same_is_new_and_points_at_its_twin(project):
    (project / "a.py").write_text(fetching(CALL, CALL))
    [finding] = findings(project, KNOWN)
    assert (finding["line"], finding["trace"][-1]["line"]) == (6, 5)


def test_it_works_from_another_folder_and_in_a_copy(project, tmp_path):
    shutil.copytree(project, tmp_path / "copy")
    assert places(tmp_path, "copy", "--baseline=copy/known.json") == []
    shutil.move(project / "known.json", tmp_path)
    assert places(tmp_path, "copy", KNOWN) == []


def test_stale_entries_are_reported_only_where_the_run_looked(project):
    (project / "a.py").write_text("x = 1\n")
    result = lint(project, "check", KNOWN)
    assert result.returncode == 0
    assert "1 stale entry" in result.stderr
    assert "a.py: DL102 in fetch" in result.stderr
    for narrower in "b.py", "--select=DL101", "--ignore=DL102":
        assert lint(project, "check", KNOWN, narrower).stderr == ""


def test_a_deleted_file_is_stale(project):
    (project / "b.py").unlink()
    assert "2 stale entries" in lint(project, "check", KNOWN).stderr
    assert lint(project, "check", KNOWN, "a.py").stderr == ""


@pytest.mark.parametrize("narrower", ["a.py", "--select=DL102", "--min-severity=error"])
def test_writing_part_keeps_the_rest(project, narrower):
    (project / "a.py").write_text(fetching(CALL, CALL))
    write(project, narrower)
    assert entries(project) == [("a.py", "DL102", 2), ("b.py", "DL101", 1), ("b.py", "DL102", 1)]


def test_pruning_drops_stale_entries_and_accepts_nothing(project):
    (project / "b.py").write_text(fetching("requests.post(url)"))
    assert places(project, KNOWN, "--prune-baseline") == [("b.py", 5, "DL102")]
    assert entries(project) == [("a.py", "DL102", 1)]


def test_an_unreadable_file_is_never_accepted_and_keeps_its_entries(project):
    before = entries(project)
    (project / "a.py").write_text(fetching("requests.get(url"))
    result = write(project)
    assert (result.returncode, entries(project)) == (1, before)
    assert "DL001" in result.stdout
    assert [code for _, _, code in places(project, KNOWN)] == ["DL001"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_it_can_be_saved_by_other_editors(project, encoding):
    file = project / "known.json"
    file.write_bytes(file.read_text().replace("\n", "\r\n").encode(encoding))
    assert places(project, KNOWN) == []


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("<<<<<<< ours\n", "merge conflict"),
        ('{"version": 2, "other": []}', "version 2"),
        ('{"name": "some other file"}', "not a baseline"),
        ("[]", "not a baseline"),
    ],
)
def test_another_file_is_neither_used_nor_overwritten(project, content, complaint):
    (project / "known.json").write_text(content)
    for result in lint(project, "check", KNOWN), write(project):
        assert result.returncode == 2
        assert complaint in result.stderr
    assert (project / "known.json").read_text() == content


def test_a_missing_baseline_is_an_error(project):
    result = lint(project, "check", "--baseline=other.json")
    assert result.returncode == 2
    assert "--write-baseline" in result.stderr


def test_every_host_honours_the_configured_baseline(project):
    write_project(
        project, {"a.py": fetching(CALL, "requests.post(url)")}, 'baseline = "known.json"'
    )
    assert places(project) == [("a.py", 6, "DL102")]
    assert len(places(project, "--no-baseline")) == 4
    flake8 = run("flake8", "--select=DL", "--format=%(path)s:%(row)s", "a.py", "b.py", cwd=project)
    assert flake8.stdout.split() == ["a.py:6"]
    only_ours = "--load-plugins=deadline_lint.pylint", "--disable=all", "--enable=deadline-lint"
    pylint = run("pylint", *only_ours, "--output-format=json", "a.py", "b.py", cwd=project)
    assert [(each["path"], each["line"]) for each in json.loads(pylint.stdout)] == [("a.py", 6)]


def test_each_service_of_a_repository_has_its_own(project, tmp_path):
    write_project(project, {}, 'baseline = "known.json"')
    write_project(tmp_path / "other", {"a.py": fetching(CALL)})
    assert places(tmp_path) == [("other/a.py", 5, "DL102")]


def test_stale_entries_of_one_function_are_one_line_and_the_rest_are_counted(tmp_path):
    files = {f"{name}.py": fetching("requests.get(url)", "requests.put(url)") for name in "abcdefg"}
    lint(write_project(tmp_path, files), "check", "--write-baseline=known.json")
    write_project(tmp_path, dict.fromkeys(files, ""))
    _, first, *_, last = lint(tmp_path, "check", KNOWN).stderr.splitlines()
    assert (first, last) == ("  a.py: DL102 in fetch (2 times)", "  and 4 more")
