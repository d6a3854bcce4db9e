"""Each handler's tree of waits, set against its budget."""

from functools import lru_cache
from math import inf

from msgspec.structs import replace

from deadline_lint.budget.blame import Blame, blame, culprit_of
from deadline_lint.budget.costs import Cost, Site, descendants, group
from deadline_lint.budget.declared import ingress_budget
from deadline_lint.budget.leaves import in_turn
from deadline_lint.budget.reaching import Start, handlers_reaching
from deadline_lint.budget.summary import HandlerBudget, Share, doubts, leaf_shares
from deadline_lint.budget.tree import function_costs
from deadline_lint.budget.unknowns import unknowns_below
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import lineage
from deadline_lint.program.values import Instance
from deadline_lint.semantics.entry_points.endpoints import (
    Endpoint,
    endpoints_in,
    full_name,
    run_for,
)
from deadline_lint.semantics.entry_points.handlers import handlers_in
from deadline_lint.semantics.entry_points.hooks import is_hook
from deadline_lint.storage.memo import cached
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import Call, Loop
from deadline_lint.syntax.scopes import Scope


def file_budgets(project: Project, module: Module, default: float | None) -> list[HandlerBudget]:
    found = []
    for endpoint in endpoints_in(project, module):
        run = run_for(project, endpoint)
        budget = handler_budget(project, endpoint, run, default)
        listed = {cost.site for cost in budget.unresolved}
        budget.unresolved += (e for e in unknowns_below(project, run) if e.site not in listed)
        budget.blamed = [
            each._replace(is_sure=_is_sure(project, each, endpoint)) for each in budget.blamed
        ]
        found.append(budget)
    for handler in handlers_in(project, module):
        if is_hook(project, handler):
            function = handler.function
            alone = Endpoint(handler, function.qualname, [], [function])
            budget = handler_budget(project, alone, {function: ""}, default)
            found += [replace(budget, is_hook=True)] if budget.blamed else []
    return found


def _is_sure(project: Project, blamed: Blame, endpoint: Endpoint) -> bool:
    """A tree takes every branch and override. For a hang, `check`'s answer says which are real."""
    hangs = dict.fromkeys(cost.site for cost in blamed.costs if cost.span.heedless == inf)
    if blamed.culprit.kind == "database" or not hangs:
        return True
    run, view = run_for(project, endpoint), endpoint.view
    return any(
        function in run and (not (receiver and view) or receiver in lineage(project, view))
        for site in hangs
        for function, receiver in _reaching(project, site)
    )


@cached
def _reaching(project: Project, site: Site) -> list[Start]:
    module = project.open(site.module)
    function = module.scope.scope_at(site.start)
    nodes = (node for each in function.family() for node in each.nodes if node.start == site.start)
    waits = [each for each in nodes if isinstance(each, Call | Loop)]
    return handlers_reaching(project, waits[0] if waits else function)


def handler_budget(
    project: Project, endpoint: Endpoint, run: dict[Scope, str], default: float | None = None
) -> HandlerBudget:
    """`run` is what the request runs, and `default` stands in for the config's budget."""
    function = endpoint.handler.function
    costs = _request_costs(project, endpoint, run)
    tree = in_turn(project, f"{endpoint.qualname}()", function.node, costs)
    # A `within` can only shorten what the middleware allows.
    in_code = [(_own_budget(tree), "within"), (ingress_budget(project, endpoint), "middleware")]
    assumed = [(default, "--budget"), (project.settings(function.module).budget, "settings")]
    budget, source = min((each for each in in_code if each[0]), default=None) or next(
        (each for each in assumed if each[0]), (None, "")
    )
    shares, blamed = _judged(tree, budget)
    lazy = tuple(each for each in descendants(tree, into_lazy=False) if each.once)
    first_use, blamed_at_first_use = _judged_at_first_use(lazy, budget)
    return HandlerBudget(
        name=endpoint.name,
        routes=endpoint.route_names,
        function=full_name(project, endpoint),
        site=tree.site,
        tree=tree,
        budget=budget,
        budget_source=source,
        worst_case=tree.span.under(budget or inf),
        shares=shares,
        unresolved=doubts(tree),
        blamed=blamed,
        first_use=first_use,
        blamed_at_first_use=blamed_at_first_use,
    )


def _judged(tree: Cost, budget: float | None) -> tuple[list[Share], list[Blame]]:
    shares = leaf_shares(tree, budget or inf)
    blamed = blame(tree, budget, (each.cost for each in shares))
    culprits = {each.culprit for each in blamed}
    return sorted(shares, key=lambda each: culprit_of(each.cost) not in culprits), blamed


# Many endpoints share one set-up, which can be most of the program.
@lru_cache(maxsize=1000)
def _judged_at_first_use(
    lazy: tuple[Cost, ...], budget: float | None
) -> tuple[list[Share], list[Blame]]:
    if not lazy:
        return [], []
    parts = descendants(group("sequence", "", lazy[0].site, lazy))
    work = dict.fromkeys(cost for each in parts if each.once for cost in each.children)
    return _judged(group("sequence", "", lazy[0].site, [*work]), budget)


def _request_costs(project: Project, endpoint: Endpoint, run: dict[Scope, str]) -> list[Cost]:
    own = [each for each, kind in run.items() if kind in ("", "hook")]
    costs = []
    for function, kind in run.items():
        call = f"self.{function.name}("
        if kind == "hook" and any(
            each.find(call) for each in own if each.owner and each is not function
        ):
            continue  # it is counted where it is called
        view = endpoint.view
        is_views = view and function.owner in lineage(project, view)
        inner = function_costs(
            project, function, None, Instance(view) if view and is_views else None
        )
        if kind and inner:
            inner = [in_turn(project, f"{function.qualname}()", function.node, inner, kind)]
        costs += inner
    return costs


def _own_budget(tree: Cost) -> float | None:
    """The budget of a `within` that holds all of the handler's waits."""
    while tree.budget is None and tree.times == 1:
        inside = [each for each in tree.children if each.note != "middleware"]
        if len(inside) != 1:
            break
        tree = inside[0]
    return tree.budget
