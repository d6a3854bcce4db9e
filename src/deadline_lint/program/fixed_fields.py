"""A field that keeps what its object was made with, as a client that was left out does."""

from deadline_lint.program.callees import functions
from deadline_lint.program.name_search import mentions_of_global
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import definitions, evaluate, lineage
from deadline_lint.program.values import Class
from deadline_lint.storage.memo import remembered
from deadline_lint.syntax.arguments import argument_for, own_parameter, passed
from deadline_lint.syntax.bindings import Binding
from deadline_lint.syntax.nodes import Call, Name, Node
from deadline_lint.syntax.stores import own_members


def fixed_field(project: Project, holder: Node, field: str) -> Node | None:
    """Its value on a global object, where the constructor's default is all that it can have."""
    found = definitions(project, holder) if isinstance(holder, Name) else []
    is_global = len(found) == 1 and found[0].node.scope.kind == "module"
    return _of_global(project, found[0], field) if is_global else None


@remembered(None)
def _of_global(project: Project, binding: Binding, field: str) -> Node | None:
    if not isinstance(made := binding.value, Call) or not isinstance(binding.node, Name):
        return None
    classes = [each.scope for each in evaluate(project, made.func) if isinstance(each, Class)]
    family = lineage(project, classes[0]) if len(classes) == 1 else []
    stores = [each for cls in family for each in own_members(cls, field)]
    makers = [each.scope for each in functions(project, made.func)]
    first = [each for each in stores if each.node.scope in makers]
    param = own_parameter(first[0].value) if len(first) == 1 else None
    if param is None or not passed(made, argument_for(param, True)).absent:
        return None
    setters = {each.node.scope.name for each in stores if each is not first[0]}
    if any(cls.find(f".{name}") for cls in family for name in setters):
        return None
    # Code that is handed the object could set the field.
    for use in mentions_of_global(project, binding.node.scope.module, binding.node.id):
        after = (use.dotted_name() or ([], []))[1]
        is_made_here = use.module is made.scope.module and use.start == binding.node.start
        if use.is_read and not is_made_here and (not after or after[0] in (field, *setters)):
            return None
    return param.default
