"""Each handler's tree of waits, set against its budget."""

from math import inf

from deadline_lint.budget.blame import Blame, blame, culprit_of
from deadline_lint.budget.costs import Cost, descendants, group
from deadline_lint.budget.declared import ingress_budget
from deadline_lint.budget.leaves import site_of
from deadline_lint.budget.summary import HandlerBudget, Share, doubts, leaf_shares
from deadline_lint.budget.tree import function_costs
from deadline_lint.program.callees import handed_over
from deadline_lint.program.project import Project
from deadline_lint.program.roles import has_role, qualified_name
from deadline_lint.semantics.entry_points.handlers import RequestHandler, handlers_in
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import Call
from deadline_lint.syntax.scopes import Scope


def file_budgets(project: Project, module: Module, default: float | None) -> list[HandlerBudget]:
    return [handler_budget(project, each, default) for each in handlers_in(project, module)]


def handler_budget(
    project: Project, handler: RequestHandler, default: float | None = None
) -> HandlerBudget:
    """`default` stands in for the config's budget."""
    function = handler.function
    site = site_of(project, function.node)
    costs = _request_costs(project, function, set())
    tree = group("sequence", f"{function.qualname}()", site, costs)
    # A `within` can only shorten what the middleware allows.
    in_code = [(_own_budget(tree), "within"), (ingress_budget(project, handler), "middleware")]
    assumed = [(default, "--budget"), (project.settings(function.module).budget, "settings")]
    budget, source = min((each for each in in_code if each[0]), default=None) or next(
        (each for each in assumed if each[0]), (None, "")
    )
    shares, blamed = _judged(tree, budget)
    lazy = (cost for each in descendants(tree) if each.once for cost in each.children)
    first_use, blamed_at_first_use = _judged(group("sequence", "", site, [*lazy]), budget)
    return HandlerBudget(
        name=handler.name,
        routes=[handler.name] if handler.route else [],
        function=qualified_name(project, function),
        site=site,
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


def _request_costs(project: Project, function: Scope, seen: set[Scope]) -> list[Cost]:
    """A handler's dependencies run first, each once a request."""
    costs = []
    for call in (each for part in function.node.children() for each in part.walk()):
        if not (isinstance(call, Call) and has_role(project, call.func, "dependency")):
            continue
        for needed in [each for each in handed_over(project, call) if each not in seen]:
            seen.add(needed)
            if inner := _request_costs(project, needed, seen):
                label, site = f"{needed.qualname}()", site_of(project, call)
                costs.append(group("sequence", label, site, inner, "dependency"))
    return costs + function_costs(project, function)


def _own_budget(tree: Cost) -> float | None:
    """The budget of a `within` that holds all of the handler's waits."""
    while tree.budget is None and len(tree.children) == 1 and tree.times == 1:
        tree = tree.children[0]
    return tree.budget
