"""The commands and the output that the manual shows are real."""

import re
import shlex

import pytest

from commands import REPOSITORY, lint, run


def blocks(page, language):
    text = (REPOSITORY / page).read_text("utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    ("page", "command"), [("README.md", "check"), ("docs/budget.md", "budget")]
)
def test_the_output_shown_is_the_examples(example, page, command):
    assert blocks(page, "text")[0] in lint(example, command).stdout


def test_the_fix_shown_is_the_examples(example):
    run("deadline-fix", cwd=example)
    _, added = blocks("README.md", "diff")[0].splitlines()
    assert added.removeprefix("+") in (example / "shop/stock.py").read_text()


@pytest.mark.parametrize(("page", "passes"), [("README.md", False), ("docs/rollout.md", True)])
def test_the_steps_can_be_followed_on_the_example(example, page, passes):
    for line in "".join(blocks(page, "(?:sh|toml)")).splitlines():
        if line.startswith("deadline-"):
            result = run(*shlex.split(line, comments=True), cwd=example)
            assert result.returncode in (0, 1), f"{line}\n{result.stderr}"
        elif line.startswith("baseline ="):
            with (example / "pyproject.toml").open("a") as config:
                print(line, file=config)
    assert (lint(example, "check").returncode == 0) == passes


@pytest.mark.parametrize(("page", "command"), [("usage", "check"), ("budget", "budget")])
def test_every_option_is_documented(tmp_path, page, command):
    options = set(re.findall(r"--[a-z-]+", lint(tmp_path, command, "--help").stdout)) - {"--help"}
    text = (REPOSITORY / "docs" / f"{page}.md").read_text("utf-8")
    assert options
    assert {option for option in options if f"`{option}" not in text} == set()


def test_ci_runs_the_readmes_test_command():
    [command] = [block.strip() for block in blocks("README.md", "sh") if "pytest" in block]
    assert command in (REPOSITORY / ".ci/run").read_text()
