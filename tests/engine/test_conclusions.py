"""Stored findings are used for exactly as long as all that they read is unchanged."""

import os
import shutil
from random import Random

import pytest

from commands import EXAMPLE
from deadline_lint import engine
from deadline_lint.run.selection import open_project
from deadline_lint.storage.cache import FOLDER
from deadline_lint.storage.conclusions import _number
from deadline_lint.storage.memo import unpacked
from engine.projects import FETCH, check, copy_of, write
from marks import FIXTURES

ROUTE = "from flask import Flask\napp = Flask(__name__)\n{}\n@app.get('/')\ndef home():\n    {}\n"
JOB = "from celery import shared_task\n@shared_task\ndef job(): ...\n"
CHILD = (
    "from shop.base import Base\nfrom shop import jobs\n"
    "class Child{}:\n    def {}(self):\n        jobs.job.delay()\n"
)
# The forms that each file can take. It can also be missing.
FORMS = {
    "shop/app.py": [
        ROUTE.format("from shop.middle import relay", "relay()"),
        ROUTE.format("from shop.middle import relay", "relay()").replace("@app.get('/')", ""),
        ROUTE.format("from shop.child import Child", "Child().run()"),
        ROUTE.format("from shop.helper import load", "return load('u')"),
    ],
    "shop/urls.py": [
        "from django.urls import path\nfrom shop.middle import relay\nurls = [path('', relay)]",
        "from django.urls import path\nurlpatterns = []",
    ],
    "shop/middle.py": [
        "from shop import helper\ndef relay(request=None):\n    helper.start()\n",
        "\n\nfrom shop import helper\ndef relay(request=None):\n    helper.start()\n",
        "from shop import helper\ndef relay(request=None):\n    helper.load('u')\n",
        "def relay(): ...\n",
        "def relay(:\n",
    ],
    "shop/helper.py": [
        "from shop.jobs import job\nfrom web import shared\n"
        "def start():\n    job.delay()\ndef load(url):\n    return shared.get(url)\n"
    ],
    "shop/jobs.py": [JOB, "def job(): ...\n"],
    "shop/base.py": [
        "class Base:\n    def run(self):\n        self.take_step()\n    def take_step(self): ...\n",
        "class Base:\n    def run(self): ...\n",
    ],
    "shop/child.py": [
        CHILD.format("(Base)", "take_step"),
        CHILD.format("(Base)", "run"),
        CHILD.format("", "other"),
    ],
    "web.py": [f"import httpx\nshared = httpx.Client(timeout={each})\n" for each in (None, 5)],
    "web/__init__.py": ["shared = {}\n"],
    "tests/test_load.py": ["from shop.helper import load\ndef test_load():\n    load('u')\n"],
}


@pytest.mark.parametrize("seed", range(int(os.environ.get("FUZZ_ROUNDS", 100)) // 50))
def test_warm_equals_cold_as_callers_subclasses_handlers_and_files_come_and_go(tmp_path, seed):
    random, answers = Random(seed), set()
    write(tmp_path, {name: forms[0] for name, forms in FORMS.items() if "__init__" not in name})
    for _ in range(30):
        name = random.choice([*FORMS])
        if random.random() < (0.7 if "__init__" in name else 0.15):
            (tmp_path / name).unlink(missing_ok=True)
        else:
            write(tmp_path, {name: random.choice(FORMS[name])})
        asked = random.choice([tmp_path, tmp_path, random.choice(sorted(tmp_path.rglob("*.py")))])
        warm = check(asked, use_cache=True, with_fixes=bool(seed % 2))
        assert warm == check(asked, with_fixes=bool(seed % 2))
        answers.add(repr(warm))
    assert len(answers) > 5


def inputs(root, path):
    """Every file and look-up that the stored findings of a file rest on, however indirectly."""
    stored = open_project(root, engine.Options()).conclusions._stored
    below = {_number(asked, answer): reads for asked, (answer, reads) in stored.conclusions.items()}
    below |= stored.groups
    pending = [
        read
        for asked, (_, reads) in stored.conclusions.items()
        if asked.startswith(b"engine._checked") and asked.endswith(path.encode())
        for read in unpacked(reads)
    ]
    seen = set()
    while pending:
        if (read := pending.pop()) not in seen:
            seen.add(read)
            pending += unpacked(below.get(read, b""))
    return {stored.questions[read] for read in seen - below.keys()}


@pytest.mark.parametrize(
    "source", [EXAMPLE, *sorted((FIXTURES / "projects").iterdir())], ids=lambda path: path.name
)
def test_nothing_is_carried_from_one_file_to_the_next_without_what_it_read(source, tmp_path):
    """If this fails, some answer is kept outside `@cached`, or is changed after it is given."""
    root = copy_of(source, tmp_path)
    paths = sorted(open_project(root, engine.Options()).index.digests)
    check(root, use_cache=True, with_fixes=True)
    among_all = {path: inputs(root, path) for path in paths}
    assert any(among_all.values())
    for path in paths:
        shutil.rmtree(root / FOLDER)
        check(root / path, use_cache=True, with_fixes=True)
        assert inputs(root, path) - among_all[path] == set(), path


def test_only_the_files_that_read_an_edited_one_are_checked_again(tmp_path, monkeypatch):
    files = {name: forms[0] for name, forms in FORMS.items() if "__init__" not in name}
    migrated = f"import deadlines\n{FETCH}"
    check(write(tmp_path, files | {"other.py": migrated}), use_cache=True)
    checked, faults_in = [], engine.faults_in

    def watched(project, module, *arguments):
        checked.append(module.path)
        return faults_in(project, module, *arguments)

    monkeypatch.setattr(engine, "faults_in", watched)
    check(write(tmp_path, {"other.py": f"\n{migrated}", "new.py": "x = 1\n"}), use_cache=True)
    assert checked == ["new.py", "other.py", "shop/app.py"]  # the app asks who reads the budget
    check(write(tmp_path, {"web.py": FORMS["web.py"][1]}), use_cache=True)
    assert "shop/helper.py" in checked
    assert "shop/base.py" not in checked


def test_a_part_that_cannot_be_parsed_is_reported_in_every_run(tmp_path):
    write(tmp_path, {"a.py": FETCH + "    (x): int = requests.get(url)\n"})
    for number in range(2):
        write(tmp_path, {"b.py": f"x = {number}\n"})
        assert [each.code for each in check(tmp_path, use_cache=True)] == ["DL001"]


def test_replaced_conclusions_do_not_pile_up(tmp_path):
    sizes = []
    for number in range(30):
        check(write(tmp_path, {"a.py": f"{FETCH}# {number}\n"}), use_cache=True)
        sizes.append((tmp_path / FOLDER / "conclusions.entry").stat().st_size)
    assert sizes[-1] < 3 * sizes[0]
