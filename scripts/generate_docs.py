"""Writes the rules' pages and the table of shipped packs. Run it after changing either."""

from pathlib import Path

from deadline_lint.checks import RULES
from deadline_lint.checks.rule import Rule
from deadline_lint.settings.catalog import BUILT_IN
from deadline_lint.settings.pack_schema import Pack
from deadline_lint.settings.toml_files import read_toml, validate

DOCS = Path(__file__).resolve().parents[1] / "docs"
NOTICE = "<!-- Written by scripts/generate_docs.py. -->"
PACKS_HEADING = "## Shipped packs"
SCOPES = {"any": "all code", "live": "live code", "request": "request paths"}
PARTS = {
    "call": "clients",
    "retry": "retries",
    "enqueue": "queues",
    "wait": "waits",
    "database": "databases",
    "resource": "resources",
    "scope": "scopes",
    "handler": "handlers",
}

TERMS = """\
## Terms

| Term | Meaning |
|---|---|
| Handler | A route, a view, a gRPC servicer's method, a Lambda function, or what [`handlers`](../configuration.md#handlers) names. |
| Request path | A handler and all that it reaches, across files. Passing a function as an argument counts as calling it. |
| Offline code | Module level, commands, start-up hooks, migrations, tests, broker tasks, and what only they reach. |
| Cleanup | `finally`, compensation in `except`, `__exit__`, and what only they reach. It must run after the deadline too. |
| Live code | All but offline code and cleanup. |
| Deadline context | A timeout computed from the time left, or a scope that can interrupt the call, here or in every caller. An async scope cannot interrupt a blocking call. |

A name that cannot be resolved is never judged by its spelling: `session.get(...)` is an outbound call only where `session` is shown to be a client that a [rule pack](../rule-packs.md) describes.
"""  # noqa: E501


def table(heads: list[str], rows: list[list[str]]) -> str:
    header, *body = (f"| {' | '.join(row)} |\n" for row in (heads, *rows))
    return "".join([header, "|---" * len(heads), "|\n", *body])


def rule_page(rule: Rule) -> str:
    sections = [
        NOTICE,
        f"# {rule.code} {rule.name}",
        rule.summary,
        f"Severity: {rule.severity}. Reported in [{SCOPES[rule.scope]}](README.md#terms).",
        f"## Why it matters\n\n{rule.why}",
        f"## What to do\n\n{rule.advice}",
        f"## Reported\n\n```python\n{rule.bad}```",
        f"## Better\n\n```python\n{rule.good}```",
        f"## Automatic fix\n\n{rule.fix or 'None.'}",
    ]
    return "\n\n".join(sections) + "\n"


def index_page() -> str:
    rows = [
        [f"[{code}]({code}.md)", rule.name, rule.severity, SCOPES[rule.scope], rule.summary]
        for code, rule in RULES.items()
    ]
    rules = table(["Code", "Name", "Severity", "Reported in", "Reports"], rows)
    lead = "`deadline-lint rule CODE` shows the same pages in a terminal."
    return f"{NOTICE}\n\n# Rules\n\n{lead}\n\n{rules}\n{TERMS}"


def packs_page(current: str) -> str:
    """The page as it is, with its last section written afresh."""
    rows = []
    for file in sorted(BUILT_IN.glob("*.toml")):
        pack = validate(read_toml(file), Pack, str(file))
        parts = ", ".join(word for field, word in PARTS.items() if getattr(pack, field))
        link = f"[{file.stem}](../rules/{file.name})"
        rows.append([link, pack.library, pack.version, parts or "other facts"])
    packs = table(["Pack", "Library", "Read from", "Describes"], rows)
    return f"{current.partition(PACKS_HEADING)[0]}{PACKS_HEADING}\n\n{NOTICE}\n\n{packs}"


def pages() -> dict[Path, str]:
    packs = DOCS / "libraries.md"
    return {
        **{DOCS / "rules" / f"{code}.md": rule_page(rule) for code, rule in RULES.items()},
        DOCS / "rules" / "README.md": index_page(),
        packs: packs_page(packs.read_text(encoding="utf-8")),
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, encoding="utf-8")
