"""What a rule is made of."""

from collections.abc import Callable, Iterable
from typing import Literal

from msgspec import Struct

from deadline_lint.findings import Severity, Step
from deadline_lint.program.project import Project
from deadline_lint.semantics.entry_points.liveness import Cover, Place
from deadline_lint.semantics.suspects import Suspects
from deadline_lint.syntax.nodes import Node

Evidence = tuple[Node, str]


class Hit(Struct):
    """A fault, before the rule's scope and the project's directives have had their say."""

    node: Node
    message: str
    evidence: list[Evidence] = []
    # What other hits may share, such as the client that has no timeout.
    cause: Evidence | None = None
    # Where the fault takes effect, if not at `node`.
    place: Place | None = None
    # What makes it no fault when it holds here, or at a call on each way here.
    unless: Cover | None = None
    severity: Severity | None = None
    # It configures later calls, so at module level it is not offline code.
    set_up: bool = False
    # The model's record of the construct, for a fix to work from.
    subject: object = None
    # Further evidence, from an analysis that keeps positions rather than nodes.
    steps: list[Step] = []


class Rule(Struct, frozen=True, kw_only=True):
    code: str
    name: str
    severity: Severity
    scope: Literal["any", "live", "request"]
    summary: str
    why: str
    advice: str
    bad: str
    good: str
    fix: str = ""
    # It reports on start-up code, for what that does to requests.
    at_set_up: bool = False
    # Offsets in a file's text that are worth parsing for this rule.
    suspects: Suspects = lambda project, module: ()
    # Gets the nodes of one function body, header or top-level statement.
    find: Callable[[Project, list[Node]], Iterable[Hit]] = lambda project, nodes: ()
