"""The limit that a call has without a `timeout` argument, written so that it can be the cap.

An argument replaces the client's own limit, so anything but that exact limit would be wrong.
"""

from deadline_lint.fixes.editing.draft import Draft
from deadline_lint.fixes.editing.edits import Declined
from deadline_lint.fixes.editing.layout import number_text
from deadline_lint.fixes.editing.naming import imported_path, means_the_same
from deadline_lint.program.imports import module_name
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import evaluate, libraries, library_bases
from deadline_lint.program.roles import calls_role
from deadline_lint.program.values import Instance
from deadline_lint.semantics.timeouts.client_defaults import set_up
from deadline_lint.semantics.timeouts.limit import Limit
from deadline_lint.semantics.timeouts.outbound_calls import OutboundCall
from deadline_lint.syntax.arguments import passed
from deadline_lint.syntax.flow import lookup
from deadline_lint.syntax.nodes import Attr, Call, Const, Import, Node, Op, dotted

UNITS_PER_SECOND = {"s": 1, "whole-s": 1, "ms": 1000}


def inherited_cap(draft: Draft, call: OutboundCall, limit: Limit) -> str | None:
    """None where there is no limit."""
    project, spec, node = draft.project, call.spec, call.node
    if shown := _client_attribute(draft, node):
        return shown
    if spec.client_timeout and "()" in call.target.name and not call.target.origins:
        raise Declined("its client is made elsewhere, and may have a stricter timeout")
    options = (passed(maker, each) for maker in call.target.origins for each in spec.client_timeout)
    if configured := [given for given in options if not given.absent]:
        return _only_value(draft, [*configured[-1].values], node)
    if call.source == "client" or (limit.origin and not spec.socket_default):
        return _only_value(draft, _installed_on_session(draft, call, limit), node)
    if spec.socket_default and not project.settings(node.scope.module).default_timeout:
        setters = project.catalog.role("process-timeout").names
        getter = next(filter(None, map(draft.known.counterparts.get, setters)))
        return f"{draft.name(node, getter)}()"
    if name := draft.known.default_timeouts.get(call.target.name):
        return draft.name(node, name)
    if any(call.target.name.startswith(name) for name in draft.known.timeout_attributes.names):
        raise Declined("its client has no name here, so the client's timeout cannot be kept")
    return number_text(limit.seconds * UNITS_PER_SECOND[spec.unit]) if limit.seconds else None


def _client_attribute(draft: Draft, call: Call) -> str | None:
    """Such as `self.client.timeout`, for a client that shows its timeout and has a name."""
    part: Node = call.func
    while isinstance(part, Attr):
        part = part.value
        for name in _client_names(draft.project, part):
            if attribute := draft.known.timeout_attributes.get(name):
                return f"{dotted(part)}.{attribute}" if dotted(part) else None
    return None


def _client_names(project: Project, node: Node) -> list[str]:
    """An instance of the project's subclass of a client is that client too."""
    classes = [value.scope for value in evaluate(project, node) if isinstance(value, Instance)]
    inherited = [f"{base}()" for cls in classes for base in library_bases(project, cls)]
    return [*(value.name for value in libraries(project, node)), *inherited]


def _installed_on_session(draft: Draft, call: OutboundCall, limit: Limit) -> list[Node]:
    """The timeout of a partial that replaces a method, of a mounted adapter, or of a subclass."""
    holders: list[Node | None] = []
    for node in set_up(call.target):
        if isinstance(node, Attr) and node.attr in call.spec.funnel:
            holders += [each.value for each in node.scope.bindings(f".{node.attr}")]
        elif isinstance(node, Call) and node.args and calls_role(draft.project, node, "mount"):
            adapter = node.args[-1].value
            holders += [adapter, *(each.value for each in lookup(dotted(adapter), adapter))]
    makers = [each for each in (*holders, *call.target.origins) if isinstance(each, Call)]
    given = {each.text: each for maker in makers for each in passed(maker, call.argument).values}
    owner, origin = call.target.owner, limit.origin
    is_own_default = (
        isinstance(origin, Const)
        and owner is not None
        and owner.node.scope.module is origin.scope.module
        and owner.start <= origin.start < owner.end
        and not any(maker.args for maker in makers)
    )
    return [*given.values()] or ([origin] if origin and is_own_default else [])


def _only_value(draft: Draft, values: list[Node], place: Node) -> str:
    if len(values) != 1:
        raise Declined("its client's timeout cannot be named here, so it cannot be kept")
    return copied(draft, values[0], place, "its client's timeout")


def copied(draft: Draft, value: Node, place: Node, what: str) -> str:
    """An expression that means at `place` what `value` means where it stands."""
    if _is_portable(value, place):
        return value.text
    root, dot, rest = dotted(value).partition(".")
    bindings = lookup(root, value) if root else []
    if len(bindings) == 1 and bindings[0].node.scope.kind == "module":
        source = bindings[0].node
        if isinstance(source, Import) and source.name:
            return draft.name(place, imported_path(draft.project, source)) + dot + rest
        # Importing from a module that this file already imports cannot start a cycle.
        home = module_name(draft.project, value.scope.module)
        is_public = not isinstance(source, Import) and not root.startswith("_")
        if is_public and f"from {home} import" in place.scope.module.code:
            return draft.name(place, f"{home}.{root}") + dot + rest
    raise Declined(f"{what} cannot be named here, so it cannot be kept")


def _is_portable(value: Node, place: Node) -> bool:
    if "\n" in value.text:
        return False
    if isinstance(value, Op) and value.op in ("tuple", "+", "-", "*", "/"):
        return all(_is_portable(each, place) for each in value.operands)
    return isinstance(value, Const) or means_the_same(value, place)
