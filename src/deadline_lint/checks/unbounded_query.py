"""DL110: a database whose statements can run for ever."""

from collections.abc import Iterator

from deadline_lint.checks.rule import Hit, Rule, Trigger
from deadline_lint.program.project import Project
from deadline_lint.semantics.entry_points.liveness import Cover
from deadline_lint.semantics.entry_points.request_paths import NoPath, request_path
from deadline_lint.semantics.resources.database_uses import seek_use
from deadline_lint.semantics.resources.databases import (
    SetUp,
    earlier_twins,
    has_limit,
    is_private,
    is_watched,
    opens_unseen,
    set_up_places,
    set_ups_in,
)
from deadline_lint.semantics.resources.ingress import is_under_ingress
from deadline_lint.semantics.resources.unwaited import is_unshared
from deadline_lint.semantics.wording import path_evidence
from deadline_lint.syntax.nodes import Node


def find(project: Project, nodes: list[Node]) -> Iterator[Hit]:
    for found in set_ups_in(project, nodes[0].scope.module) if nodes else ():
        use = _exposed_use(project, found) if found.node in nodes else "none"
        if use == "incomplete":
            yield Hit(found.node, "", is_settled=False)
        elif isinstance(use, Node) and not _has_exposed_twin(project, found):
            cover = _cover(project, found)
            name = f"the `{found.alias}` database" if found.alias else "this database"
            note = "a handler that can use it" if found.spec.through_models else "it is used here"
            path = request_path(project, use, cover)
            yield Hit(
                found.node,
                f"requests use {name}, and nothing limits its statements",
                [*(path_evidence(path) if path else ()), (use, note)],
                place=use,
                unless=cover,
                subject=found,
            )


def _has_exposed_twin(project: Project, set_up: SetUp) -> bool:
    return any(isinstance(_exposed_use(project, e), Node) for e in earlier_twins(project, set_up))


def _exposed_use(project: Project, set_up: SetUp) -> Node | NoPath:
    if is_private(project, set_up) or has_limit(project, set_up):
        return "none"
    return seek_use(project, set_up, _cover(project, set_up))


def _cover(project: Project, set_up: SetUp) -> Cover:
    is_seen = is_watched(project, set_up) and not opens_unseen(project, set_up)
    return _is_covered if is_seen else is_unshared


def _is_covered(project: Project, site: Node) -> bool:
    return is_unshared(project, site) or is_under_ingress(project, site)


RULE = Rule(
    code="DL110",
    name="unbounded-query",
    severity="warning",
    scope="request",
    summary="Requests use a database that has no limit on a statement.",
    why=(
        "One slow query or one held row lock keeps a request and its connection for as long as it"
        " lasts. A few of them empty the pool, and then every route waits."
    ),
    advice=(
        "Install the runtime's ingress, which gives each statement the time left, or set a limit"
        " such as `statement_timeout` where the database is set up. If the server or the role has"
        " one already, say so with `# deadline: ignore[DL110]`."
    ),
    fix="Safe, with `--budget`: the ingress bounds every query, with no edit to any.",
    bad="""\
from flask import Flask
from sqlalchemy import create_engine, text

app = Flask(__name__)
engine = create_engine("postgresql://db.internal/shop")


@app.get("/orders")
def orders():
    with engine.connect() as connection:
        return {"count": connection.scalar(text("select count(*) from orders"))}
""",
    good="""\
import deadlines
from flask import Flask
from sqlalchemy import create_engine, text

app = Flask(__name__)
app.wsgi_app = deadlines.wsgi.DeadlineMiddleware(app.wsgi_app, budget=2.0)
engine = create_engine("postgresql://db.internal/shop")


@app.get("/orders")
def orders():
    with engine.connect() as connection:
        return {"count": connection.scalar(text("select count(*) from orders"))}
""",
    at_set_up=True,
    triggers=(Trigger(places=set_up_places),),
    find=find,
)
