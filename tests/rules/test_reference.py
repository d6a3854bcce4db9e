"""The reference is current and complete, and its examples do what it says."""

import re
import runpy
from typing import get_args

import msgspec
import pytest

from commands import REPOSITORY, write_project
from deadline_lint import engine
from deadline_lint.checks import RULES
from deadline_lint.settings.config import Config
from deadline_lint.settings.pack_schema import Pack, Role
from marks import expected, reported

DOCS = REPOSITORY / "docs"
# A block whose first line is a comment that names its file.
_FILE = re.compile(r"```(?:python|toml)\n# ([\w/.-]+\.(?:py|toml))\n(.*?)```", re.DOTALL)


def check(folder):
    return engine.check([folder], engine.Options(use_cache=False, jobs=1)).findings


def test_the_generated_pages_are_current():
    pages = runpy.run_path(str(REPOSITORY / "scripts" / "generate_docs.py"))["pages"]()
    on_disk = {path: path.read_text(encoding="utf-8") for path in (DOCS / "rules").iterdir()}
    on_disk[DOCS / "libraries.md"] = (DOCS / "libraries.md").read_text(encoding="utf-8")
    assert on_disk == pages, "run scripts/generate_docs.py"


@pytest.mark.parametrize("code", RULES)
@pytest.mark.parametrize("example", ["bad", "good"])
def test_only_the_bad_example_is_reported(code, example, tmp_path):
    write_project(tmp_path, {"service.py": getattr(RULES[code], example)})
    codes = {finding.code for finding in check(tmp_path)}
    assert code in codes if example == "bad" else codes.isdisjoint({code, "DL001"})


def examples(page):
    """Each section's files, which together are one project."""
    for section in re.split(r"\n##+ ", (DOCS / page).read_text(encoding="utf-8")):
        files = {
            name: text.replace("# reported: ", "# expect: ")
            for name, text in _FILE.findall(section)
        }
        if files:
            yield pytest.param(files, id=f"{page}: {section.splitlines()[0]}")


@pytest.mark.parametrize("files", [*examples("configuration.md"), *examples("rule-packs.md")])
def test_an_example_gives_the_findings_that_it_shows(files, tmp_path):
    write_project(tmp_path, files)
    assert reported(tmp_path, check(tmp_path)) == expected(tmp_path) != set()


def keys(schema):
    _, structs = msgspec.json.schema_components([schema])
    return {key for struct in structs.values() for key in struct.get("properties", ())}


@pytest.mark.parametrize(
    ("page", "words"),
    [("configuration.md", keys(Config)), ("pack-reference.md", keys(Pack) | {*get_args(Role)})],
    ids=["settings", "packs"],
)
def test_every_key_is_explained(page, words):
    quoted = re.findall(r"`\[*([\w-]+)\]*`", (DOCS / page).read_text(encoding="utf-8"))
    assert words - {*quoted} == set()
