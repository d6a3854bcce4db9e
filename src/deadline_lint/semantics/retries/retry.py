"""One description for every kind of retry."""

from typing import Literal

from msgspec import Struct

from deadline_lint.settings.pack_schema import RetryPolicy
from deadline_lint.syntax.flow import suspends
from deadline_lint.syntax.nodes import Expr, Node, Param
from deadline_lint.syntax.scopes import Scope


class Failures(Struct):
    """What makes a retry try again."""

    errors: list[str] = []
    # HTTP statuses; 0 stands for some that are not known.
    statuses: list[int] = []
    # The tests or predicates that pick among the errors.
    filters: list[Node] = []
    # Those of the filters that name what is retried, as opposed to what is given up on.
    selectors: list[Node] = []
    # It retries whatever is not listed, which takes in cancellation.
    negative: bool = False
    # The parameters by which a helper is told the errors.
    chosen_by: list[Param] = []
    # The attempt catches these errors itself, and tells of them by its result.
    absorbed: bool = False
    # A result, such as an exit code, tells of a failure whose kind is not known.
    by_result: bool = False

    @property
    def seen(self) -> bool:
        return bool(self.errors or self.statuses or self.by_result)


class Retry(Struct, eq=False):
    # The decorator, loop, policy or `retry()` call.
    node: Node
    kind: Literal["loop", "recursion", "function", "transport", "task", "request"]
    failures: Failures
    # The library's policy; `None` for a hand-written loop.
    policy: RetryPolicy | None = None
    # What is repeated: nodes of the enclosing function, and whole functions.
    nodes: list[Node] = []
    functions: list[Scope] = []
    # The function that it decorates.
    decorated: Scope | None = None
    # Whether attempts or time are limited at all; and the most attempts, where that is known.
    bounded: bool = True
    attempts: int | None = None
    # Whether it stops when time runs out, and after how many seconds if that is fixed.
    timed: bool = False
    time_limit: float | None = None
    # A good attempt runs on to the end of its turn, and only the `while` test ends the loop.
    ends_by_test: bool = False
    # It goes round at once, with something changed, after an answer that calls for the change.
    is_fallback: bool = False
    # The sleeps of a loop, or a policy's wait arguments.
    pauses: list[Node] = []
    # The callables that it is handed, which may be a library's own.
    given: list[Expr] = []
    # For a use of the project's own helper or decorator, the retry inside that.
    inner: "Retry | None" = None

    @property
    def place(self) -> Node | Scope:
        """Where it runs: a decorator's attempts happen when its function is called."""
        return self.decorated or self.node

    @property
    def repeated(self) -> list[Node]:
        return [*self.nodes, *(node for function in self.functions for node in function.nodes)]

    @property
    def times(self) -> str:
        if not self.bounded:
            return "without limit"
        return f"up to {self.attempts} times" if self.attempts else "several times"

    @property
    def cancellable(self) -> bool:
        """Whether its attempts are awaited."""
        return any(map(suspends, (self.node, *self.nodes))) or any(
            each.node.is_async for each in self.functions
        )
