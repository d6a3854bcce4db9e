"""A default that differs between versions is the one of the project's own version."""

import json

import pytest

from commands import lint, write_project
from deadline_lint.settings.catalog import load_catalog
from deadline_lint.settings.config import Config

FIVE, SEVEN, EIGHT = (None, 1, False), (None, 4, False), (5, 11, False)
GUESSED = (5, 11, True)
LOCK = 'name = "hiredis"\nversion = "3.0"\n\n[[package]]\nname = "redis"\nversion = "{}"\n'
PIPFILE_LOCK = {"default": {"redis": {"hashes": ["sha256:0"], "version": "==7.1.0"}}}
SERVICE = "import redis\n\ndef cached(key):\n    return redis.Redis().get(key)\n"


def entry(name, *roots):
    return load_catalog(dict.fromkeys(roots, Config())).calls.get(name)


def redis_in(*roots):
    spec = entry("redis.Redis().get", *roots)
    return spec.default, spec.attempts, spec.default_assumed


@pytest.mark.parametrize(
    ("files", "wanted"),
    [
        ({}, GUESSED),
        ({"uv.lock": LOCK.format("5.0.1")}, FIVE),
        ({"poetry.lock": LOCK.format("6.0.0")}, SEVEN),
        ({"pdm.lock": LOCK.format("8.0.0").replace("\n", "\r\n")}, EIGHT),
        ({"Pipfile.lock": json.dumps(PIPFILE_LOCK, indent=4)}, SEVEN),
        ({"uv.lock": LOCK.format("7.4.0") + LOCK.format("8.1.0")}, GUESSED),
        ({"uv.lock": LOCK.format("8.1.0"), "requirements.txt": "redis==5.0.1"}, EIGHT),
        ({"requirements.txt": "Redis[hiredis] == 5.2.1 \\\n  --hash=sha256:99"}, FIVE),
        ({"requirements.txt": "redis==7.0.0b1 ; python_version >= '3.9'"}, SEVEN),
        ({"requirements.txt": "django-redis==5.4\ntypes-redis==4.6\n# redis==5"}, GUESSED),
        ({"requirements/base.txt": "redis>=4.5,<6  # not 8"}, FIVE),
        ({"requirements.in": "redis>=4", "requirements.txt": "redis==6.2.0"}, SEVEN),
        ({"requirements.txt": "redis>=5"}, GUESSED),
        ({"requirements.txt": "redis>=8.0.0"}, EIGHT),
        ({"requirements.txt": "redis>=5,<8.0"}, SEVEN),
        ({"requirements.txt": "redis<=8"}, GUESSED),
        ({"requirements.txt": "redis~=5.2"}, FIVE),
        ({"requirements.txt": "redis==5.*"}, FIVE),
        ({"requirements.txt": "redis!=5.0.2"}, GUESSED),
        ({"requirements.txt": "redis<6", "requirements-new.txt": "redis>=8"}, GUESSED),
        ({"pyproject.toml": '[project]\ndependencies = ["flask>=3", "redis (>=6,<7)"]'}, SEVEN),
        ({"pyproject.toml": '[tool.poetry.dependencies]\nredis = "^5.0"'}, FIVE),
        ({"Pipfile": '[packages]\nredis = {extras = ["hiredis"], version = "==5.0"}'}, FIVE),
        ({"Pipfile": '[packages]\nredis = "*"'}, GUESSED),
        ({"setup.cfg": "[options]\ninstall_requires =\n    redis<6"}, FIVE),
        ({"uv.lock": "\0{{ not a lock", "requirements.txt": "redis=={{ version }}"}, GUESSED),
    ],
)
def test_where_a_version_is_stated(files, wanted, tmp_path):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(text.encode())
    assert redis_in(tmp_path) == wanted


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_requirements_as_windows_saves_them(encoding, tmp_path):
    (tmp_path / "requirements.txt").write_bytes("redis==5.0.1\r\n".encode(encoding))
    assert redis_in(tmp_path) == FIVE


def test_a_lock_above_counts_only_within_the_repository(tmp_path):
    (member := tmp_path / "services/api").mkdir(parents=True)
    (tmp_path / "uv.lock").write_text(LOCK.format("5.0.1"))
    (tmp_path / ".git").mkdir()
    assert redis_in(member) == FIVE
    (member / ".git").mkdir()
    assert redis_in(member) == GUESSED


@pytest.mark.parametrize(
    ("pin", "wanted"),
    [("", ("DL102", "warning")), ("==8.17.0", ("DL101", "warning")), ("==9.0", ("DL102", "error"))],
)
def test_an_endless_wait_is_no_error_on_a_guess(pin, wanted, tmp_path):
    service = "import elasticsearch\n\ndef find():\n    elasticsearch.Elasticsearch().search()\n"
    files = {"service.py": service, "requirements.txt": f"elasticsearch{pin}\n"}
    report = lint(write_project(tmp_path, files), "check", "--format=json").stdout
    [finding] = json.loads(report)["findings"]
    assert (finding["code"], finding["severity"]) == wanted
    assert ("newest version" in finding["message"]) == (not pin)


def test_a_changed_pin_changes_the_findings_of_a_cached_run(tmp_path):
    root = write_project(tmp_path, {"service.py": SERVICE})
    for pin, code in [("8.0.0", "DL101"), ("5.0.1", "DL102"), ("8.0.1", "DL101")]:
        (root / "requirements.txt").write_text(f"redis=={pin}\n")
        findings = json.loads(lint(root, "check", "--format=json").stdout)["findings"]
        assert [each["code"] for each in findings] == [code]
