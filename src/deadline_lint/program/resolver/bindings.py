"""What a variable or a parameter is bound to."""

from deadline_lint.program.project import Project
from deadline_lint.program.resolver.annotations import insisted_on, instances
from deadline_lint.program.resolver.containers import elements, part_of
from deadline_lint.program.resolver.evaluation import evaluate, libraries, reader_of
from deadline_lint.program.resolver.hierarchy import decorated_with
from deadline_lint.program.resolver.making_values import merged
from deadline_lint.program.resolver.namespaces import definitions, imported
from deadline_lint.program.resolver.operations import called, entered
from deadline_lint.program.resolver.records import clients_in_field
from deadline_lint.program.resolver.tasks import bound_task, defined
from deadline_lint.program.values import Class, Given, Instance, Values, Written
from deadline_lint.syntax.arguments import dependency_in
from deadline_lint.syntax.bindings import Binding
from deadline_lint.syntax.nodes import Attr, Call, Def, Import, Item, Name, Param, operands
from deadline_lint.syntax.scopes import function_of


@reader_of(Binding)
def _bound(project: Project, binding: Binding) -> Values:
    node = binding.node
    if isinstance(node, Import):
        return imported(project, node)
    if isinstance(node, Def):
        return defined(project, node)
    if isinstance(node, Param):
        return merged(
            (*insisted_on(project, node.name, function_of(node)), *_parameter(project, node))
        )
    declared = instances(project, binding.annotation) if binding.annotation else ()
    if isinstance(node, Name) and node.scope.kind == "function":
        declared += insisted_on(project, node.id, node.scope)
    if isinstance(node, Name) and node.scope.kind == "class" and binding.annotation:
        declared = merged(
            (*clients_in_field(project, node, binding.annotation, declared), *declared)
        )
    if binding.value is None or binding.kind == "update":
        return declared
    if binding.kind == "caught":
        return instances(project, binding.value)
    values = (elements if binding.kind == "element" else evaluate)(project, binding.value)
    if isinstance(node.parent, Item):
        way = "__aenter__" if getattr(node.parent.parent, "is_async", False) else "__enter__"
        values = merged(v for each in values for v in entered(project, each, way) or [each])
    for index in binding.unpacked:
        values = merged(part for value in values for part in part_of(project, value, index))
    return merged((*values, *declared))


def _parameter(project: Project, param: Param) -> Values:
    function = function_of(param)
    if function.params[0] is param and (task := bound_task(project, function)):
        return task
    if (
        function.owner
        and function.params[0] is param
        and not decorated_with(function, "staticmethod")
    ):
        is_class = decorated_with(function, "classmethod") or function.name == "__new__"
        return (Class(function.owner) if is_class else Instance(function.owner),)
    if param.kind in ("*", "**"):
        return (Given(param),)
    found = [*(instances(project, hint) if (hint := param.annotation) else ())]
    aliased = (each.value for each in definitions(project, hint)) if hint else ()
    extras = (part for each in (hint, *aliased) for part in operands(each, "[]")[2:])
    for part in (param.default, *extras):
        if isinstance(part, Call) and (giver := dependency_in(part)):
            role = project.catalog.role("dependency")
            if any(each.name in role for each in libraries(project, part.func)):
                found += (v for e in evaluate(project, giver) for v in called(project, e, part))
        elif isinstance(part, Name | Attr):
            found += (v for v in evaluate(project, part) if not isinstance(v, Written))
    return merged([*found, Given(param)])
