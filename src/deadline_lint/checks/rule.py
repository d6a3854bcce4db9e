"""What a rule is made of."""

from collections.abc import Callable, Iterable
from typing import Literal

from msgspec import Struct

from deadline_lint.findings import Severity, Step
from deadline_lint.program.project import Project
from deadline_lint.semantics.entry_points.liveness import Cover, Place
from deadline_lint.semantics.queues.hand_offs import queueing_places
from deadline_lint.semantics.retries.places import retry_places
from deadline_lint.semantics.timeouts.outbound_calls import outbound_places
from deadline_lint.semantics.wording import Evidence
from deadline_lint.settings.pack_schema import Role
from deadline_lint.source.constructs import Construct
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import Node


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
    # If not, nothing is reported: a search met one of its bounds before it found a fault.
    is_settled: bool = True
    # Further evidence, from an analysis that keeps positions rather than nodes.
    steps: list[Step] = []


class Trigger(Struct, frozen=True, kw_only=True):
    """What a statement must hold to be worth parsing for a rule. The index answers it."""

    # A call that is spelled as something with one of these roles is.
    calls: tuple[Role, ...] = ()
    # The name of such an error, in a clause that may go on; or wherever it stands.
    catches: Role | None = None
    whatever_follows: bool = False
    construct: Construct | None = None
    # Places that the resolver has found, such as the calls on a client.
    places: Callable[[Project, Module], Iterable[int]] | None = None
    # The function around it must also hold a piece of text from each of these groups.
    beside: tuple[tuple[str, ...], ...] = ()


OUTBOUND_CALLS = Trigger(places=outbound_places)
QUEUEING = Trigger(places=queueing_places)
RETRIES = Trigger(places=retry_places)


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
    triggers: tuple[Trigger, ...] = ()
    # `find` gets the nodes of one statement or header; with this, those of its whole function.
    sees_whole_function: bool = False
    find: Callable[[Project, list[Node]], Iterable[Hit]] = lambda project, nodes: ()
