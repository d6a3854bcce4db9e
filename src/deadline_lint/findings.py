"""What a run reports. Paths are absolute; lines and character columns count from 1."""

from typing import Literal

from msgspec import Struct

Severity = Literal["error", "warning"]
Safety = Literal["safe", "unsafe"]


class Step(Struct, frozen=True, array_like=True):
    """One piece of evidence: a handler, a call on the way, or where a value was set."""

    path: str
    line: int
    note: str


class Replacement(Struct, frozen=True, array_like=True):
    """One edit of a fix, within the finding's file. The end is exclusive."""

    line: int
    column: int
    end_line: int
    end_column: int
    text: str


class Finding(Struct, array_like=True):
    path: str
    line: int
    column: int
    end_line: int
    end_column: int
    code: str
    name: str
    severity: Severity
    message: str
    source_line: str = ""
    # The enclosing function's dotted name within its file, or "" at module level.
    function: str = ""
    # A digest of the reported construct that ignores layout, quotes and comments.
    shape: str = ""
    on_request_path: bool = False
    # From the handler down to the finding, then any further evidence.
    trace: list[Step] = []
    # Findings with the same code and cause are one problem, such as one client with no timeout.
    cause: Step | None = None
    fix: Safety | None = None
    replacements: list[Replacement] = []
    # A `noqa` comment covers it. Only flake8 is given these, as it applies `noqa` itself.
    noqa: bool = False
    # The endpoints that reach it on each request, where they were counted.
    endpoints: list[Step] = []
    # The way to it is through work that a process does once.
    at_first_use: bool = False
    # The way to it rests on a match by name, or on another strong doubt.
    is_doubtful: bool = False
    # The way to it is one that the request does not wait for, or that is too much of a guess.
    is_unreached: bool = False
    # It waits for a file, a child process or a port on the service's own machine.
    is_local: bool = False
    # Its author has switched the timeout off in so many words.
    is_deliberate: bool = False
    # It seldom does harm: a repeat after a rollback, or a cancellation that still ends the work.
    is_mild: bool = False
    # It is in a copy of another project.
    is_vendored: bool = False
    # It is in a test, a script, a migration or the like.
    in_offline_file: bool = False


class Report(Struct):
    """Findings in order of path, line, column and code, and what the run covered."""

    findings: list[Finding]
    files: list[str]
    handlers: int
    unanalysed: list[str]
    # The functions for which a rule's answer rests on a search that met one of its bounds.
    incomplete: int = 0
    # Whether a project of the run sets a budget, or has begun to use the runtime.
    has_budget: bool = False
