"""DL002: a directive that does nothing."""

from deadline_lint.checks.rule import Rule
from deadline_lint.source.directives import Directive


def problem(
    directive: Directive, suppressed: set[str], checked: set[str], known: set[str]
) -> str | None:
    """What is wrong with a directive, given the codes that it did suppress and that were run."""
    if directive.kind == "malformed":
        return "this directive is malformed: write `ignore[CODE] reason`, `durable` or `idempotent`"
    if unknown := [
        each for each in directive.codes if not any(code.startswith(each) for code in known)
    ]:
        return f"this directive names {unknown[0]}, which is not a rule"
    idle = [
        each
        for each in directive.codes
        if all(code in checked for code in known if code.startswith(each))
        and not any(code.startswith(each) for code in suppressed)
    ]
    return (
        f"this directive suppresses nothing: there is no {', '.join(idle)} here" if idle else None
    )


RULE = Rule(
    code="DL002",
    name="bad-directive",
    severity="warning",
    scope="any",
    summary="A `# deadline:` comment is malformed or suppresses nothing.",
    why=(
        "A directive that does nothing today misleads the reader, and may hide a real fault later."
    ),
    advice="Correct it or delete it.",
    fix="Safe: removes a directive that suppresses nothing.",
    bad="""\
def total(prices):
    return sum(prices)  # deadline: ignore[DL101] it is quick
""",
    good="""\
def total(prices):
    return sum(prices)
""",
)
