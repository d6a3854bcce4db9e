"""DL106: fixed waits that add up to more than the handler's budget."""

from collections.abc import Iterator
from math import inf

from deadline_lint.budget.costs import Cost, descendants
from deadline_lint.budget.declared import may_have_budget
from deadline_lint.budget.handlers import handler_budget
from deadline_lint.budget.spans import duration, exceeds
from deadline_lint.budget.summary import Share, leaf_shares
from deadline_lint.checks.rule import Hit, Rule, Trigger
from deadline_lint.findings import Step
from deadline_lint.program.project import Project
from deadline_lint.semantics.entry_points.applications import uses_runtime
from deadline_lint.semantics.entry_points.endpoints import Endpoint, endpoints_in, run_for
from deadline_lint.semantics.entry_points.handlers import handler_of, handlers_in
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import Def, Node
from deadline_lint.syntax.scopes import scope_of

_WAITS_SHOWN = 5


def _places(project: Project, module: Module) -> Iterator[int]:
    if project.settings(module).budget or uses_runtime(project, module):
        yield from (handler.function.node.start for handler in handlers_in(project, module))


def find(project: Project, nodes: list[Node]) -> Iterator[Hit]:
    for node in nodes:
        handler = handler_of(project, scope_of(node)) if isinstance(node, Def) else None
        if handler is None:
            continue
        # Middleware and hooks are judged at their own `def`, and not again at every endpoint.
        function = handler.function
        own = (e for e in endpoints_in(project, function.module) if e.handler.function is function)
        endpoint = next(own, None) or Endpoint(handler, function.qualname, [], [function])
        if not may_have_budget(project, endpoint):
            continue
        needed = (each for each, kind in run_for(project, endpoint).items() if kind == "dependency")
        found = handler_budget(
            project, endpoint, dict.fromkeys(needed, "dependency") | {function: ""}
        )
        scopes = [(each, each.budget) for each in descendants(found.tree) if each.budget]
        for part, budget in [*scopes, (found.tree, found.budget)]:
            fixed = sum(child.span.fixed for child in part.children)
            if budget and exceeds(fixed, budget):
                message = (
                    f"{endpoint.name} can spend {duration(fixed)} on fixed waits,"
                    f" but its budget is {duration(budget)}"
                )
                yield Hit(node, message, place=handler.function, steps=_costliest(part))
                break


def _costliest(part: Cost) -> list[Step]:
    fixed = [share for share in leaf_shares(part) if share.cost.span.fixed]
    notes = [_describe(share) for share in fixed[:_WAITS_SHOWN]]
    if len(fixed) > _WAITS_SHOWN:
        notes[-1] += f", and {len(fixed) - _WAITS_SHOWN:,} shorter waits"
    sites = (share.cost.site for share in fixed)
    return [Step(site.path, site.line, note) for site, note in zip(sites, notes, strict=False)]


def _describe(share: Share) -> str:
    times = f", {share.attempts:,.0f} times" if 1 < share.attempts < inf else ""
    total = f"{duration(share.seconds)} in all" if times else duration(share.seconds)
    return f"`{share.cost.label}`{times}: {total}"


RULE = Rule(
    code="DL106",
    name="over-budget",
    severity="error",
    scope="request",
    summary="A handler's fixed waits add up to more than its budget.",
    why=(
        "Each timeout may look short, but in sequence and times their retries they outlast the"
        " request, so the handler goes on working for a caller that has gone."
    ),
    advice=(
        "Take each timeout from the time left, with `deadlines.remaining(cap=...)`, or shorten the"
        " waits, retry less or run them side by side. `deadline-lint budget` shows the sum."
    ),
    bad="""\
import deadlines
import requests
from flask import Flask

app = Flask(__name__)


@app.get("/order")
@deadlines.within(0.5)
def order():
    cart = requests.get("https://cart.internal/", timeout=0.3)
    price = requests.get("https://price.internal/", timeout=0.3)
    return cart.json() | price.json()
""",
    good="""\
import deadlines
import requests
from flask import Flask

app = Flask(__name__)


@app.get("/order")
@deadlines.within(0.5)
def order():
    cart = requests.get("https://cart.internal/", timeout=deadlines.remaining(cap=0.3))
    price = requests.get("https://price.internal/", timeout=deadlines.remaining(cap=0.3))
    return cart.json() | price.json()
""",
    triggers=(Trigger(places=_places),),
    find=find,
)
