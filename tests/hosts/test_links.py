"""Every link within the manual leads to a file, and to a heading, that exists."""

import re
from urllib.parse import unquote

import pytest

from commands import REPOSITORY
from deadline_lint.settings.config import Config

PAGES = sorted(
    page
    for pattern in ("*.md", "docs/**/*.md", "runtime/*.md")
    for page in REPOSITORY.glob(pattern)
)


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text("utf-8"))


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"(?m)^#+ (.*)", re.sub(r"\]\(.*?\)", "", prose(page)))
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def is_dead(link, page):
    path, _, anchor = unquote(link).partition("#")
    target = page.parent / path if path else page
    return not target.exists() or bool(anchor and anchor not in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(REPOSITORY).as_posix())
def test_no_link_is_dead(page):
    links = re.findall(r"\]\((?!\w+:)([^)\s]+)", re.sub(r"`[^`\n]*`", "", prose(page)))
    assert [link for link in links if is_dead(link, page)] == []


def test_every_setting_has_a_row_in_the_reference():
    rows = re.findall(r"(?m)^\| \[`([\w-]+)`\]", prose(REPOSITORY / "docs/configuration.md"))
    assert sorted(rows) == sorted(Config.__struct_encode_fields__)
