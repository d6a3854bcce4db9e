"""DL108: a budget that is read and never started."""

from collections.abc import Iterator

from deadline_lint.checks.rule import Hit, Rule, Trigger
from deadline_lint.program.project import Project
from deadline_lint.semantics.entry_points.applications import (
    application_at,
    application_places,
    unguarded_reader,
    uses_runtime,
)
from deadline_lint.semantics.wording import path_evidence
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import Node


def _places(project: Project, module: Module) -> list[int]:
    return application_places(project, module) if uses_runtime(project, module) else []


def find(project: Project, nodes: list[Node]) -> Iterator[Hit]:
    for node in nodes:
        app = application_at(project, node)
        if app and (found := unguarded_reader(project, app)):
            reader, path = found
            message = f"{path.handler.name} reads the budget, but nothing starts one"
            yield Hit(
                node,
                message,
                [*path_evidence(path), (reader, "the budget is read here")],
                place=path.handler.function,
                subject=app,
            )


RULE = Rule(
    code="DL108",
    name="no-ingress-deadline",
    severity="error",
    scope="request",
    summary="A handler reads the budget, but nothing starts one.",
    why=(
        "With no deadline active, `deadlines.remaining(cap=5)` is always 5, so the service"
        " looks protected and is not."
    ),
    advice=(
        "Install the `deadlines` middleware or interceptor where the app is built, or run"
        " `deadline-fix --budget SECONDS`."
    ),
    fix="With `--budget`: installs the middleware or interceptor.",
    bad="""\
import deadlines
import httpx
from fastapi import FastAPI

app = FastAPI()


@app.get("/stock")
def stock():
    return httpx.get("https://stock.internal/", timeout=deadlines.remaining(cap=1)).json()
""",
    good="""\
import deadlines
import httpx
from fastapi import FastAPI

app = FastAPI()
app.add_middleware(deadlines.asgi.DeadlineMiddleware, budget=2.0)


@app.get("/stock")
def stock():
    return httpx.get("https://stock.internal/", timeout=deadlines.remaining(cap=1)).json()
""",
    at_set_up=True,
    triggers=(Trigger(places=_places),),
    find=find,
)
