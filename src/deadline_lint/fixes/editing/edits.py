"""What a fix is made of. Paths are relative to the project root; offsets are into `module.text`."""

from enum import IntEnum

from msgspec import Struct


class Settings(Struct, frozen=True):
    unsafe: bool = False
    budget: float | None = None
    propagate_to: tuple[str, ...] = ()
    trust_callers: bool = False
    default_timeout: float | None = None
    # How many functions above an edit are searched for cleanup before it is called unsafe.
    most_callers: int = 600


class Rank(IntEnum):
    """The order of insertions at one offset, so that edits of different fixes nest."""

    CLOSING = 0
    ARGUMENT = 1
    STATEMENT = 2
    BLOCK = 3
    LAYOUT = 4
    OPENING = 5


class Edit(Struct, frozen=True, order=True):
    path: str
    start: int
    end: int
    rank: Rank
    text: str
    # For a block's header: it is not needed if the same header is put at this earlier offset.
    joins: int = -1


class Needed(Struct, frozen=True, order=True):
    """`import module`, or with `name`, `from module import name`."""

    path: str
    module: str
    name: str = ""
    alias: str = ""


class Fix(Struct, frozen=True):
    edits: tuple[Edit, ...]
    imports: tuple[Needed, ...] = ()
    # Imported names, as (path, name), that the edits may leave unused.
    retired: tuple[tuple[str, str], ...] = ()
    # The statements, as (path, offset), that it detaches. Their files must be written first.
    guards: tuple[tuple[str, int], ...] = ()
    # What may change for the worse. A fix with no risk is safe.
    risk: str = ""
    # It is worth making, but the finding stays: a write is admitted, and still has no timeout.
    keeps_finding: bool = False
    uses_runtime: bool = False

    @property
    def paths(self) -> set[str]:
        return {edit.path for edit in self.edits}


class Declined(Exception):
    """No edit would be right here. The message tells the user why."""


class Proposal(Struct):
    """The fixes for one finding or one set-up step, best first; or why there is none."""

    path: str
    line: int
    # The rule's code, or the step's label.
    code: str
    function: str
    fixes: list[Fix]
    reason: str = ""
