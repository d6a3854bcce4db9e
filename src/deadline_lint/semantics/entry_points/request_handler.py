"""What is known of a function that answers requests."""

from msgspec import Struct

from deadline_lint.syntax.nodes import Node
from deadline_lint.syntax.scopes import Scope

HTTP_METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS")


class RequestHandler(Struct, frozen=True):
    function: Scope
    framework: str
    # The HTTP methods that it answers, where they are known.
    methods: tuple[str, ...] = ()
    route: str = ""
    # The decorator or call that declares it.
    declaration: Node | None = None
    # It runs beside an endpoint's own function, whatever its declaration says.
    is_hook: bool = False
    # A method of a view class that the project's own machinery runs.
    is_of_own_view: bool = False

    @property
    def name(self) -> str:
        """`POST /checkout`, or else the function's own name."""
        return (
            " ".join([",".join(self.methods), self.route]).strip()
            if self.route
            else self.function.qualname
        )


def verb_in(name: str) -> str:
    """As in `get` and `on_GET`, but not in `try_get`."""
    word = name.rpartition("_")[2] if "_" in name else name.upper()
    return word if word in HTTP_METHODS else ""
