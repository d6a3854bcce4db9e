"""DL001: a file that could not be analysed. The engine reports it."""

from deadline_lint.checks.rule import Rule

RULE = Rule(
    code="DL001",
    name="unanalysed-file",
    severity="error",
    scope="any",
    summary="A file could not be read, decoded or parsed.",
    why="Nothing in this file was checked, so it may hold any fault.",
    advice="Fix the cause, or add the file to `exclude` if it is not meant to be Python.",
    bad="""\
def total(prices:
    return sum(prices)
""",
    good="""\
def total(prices):
    return sum(prices)
""",
)
