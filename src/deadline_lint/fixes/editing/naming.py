"""How code at some place can refer to a dotted name, with or without a new import."""

from deadline_lint.fixes.editing.edits import Declined, Needed
from deadline_lint.fixes.prerequisites import RUNTIME
from deadline_lint.program.imports import import_module, module_name
from deadline_lint.program.project import Project
from deadline_lint.program.resolver import definitions
from deadline_lint.program.values import Package
from deadline_lint.source.search import occurrences
from deadline_lint.storage.memo import cached
from deadline_lint.syntax.flow import lookup
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import Attr, If, Import, Name, Node, dotted, words


def existing_name(project: Project, place: Node, target: str) -> str | None:
    """`target` as the imports that hold at `place` already spell it."""
    parts = target.split(".")
    renamed = [alias for alias, word in place.scope.module.names.aliases.items() if word in parts]
    for word in dict.fromkeys([*reversed(parts), *renamed]):
        found = [binding.node for binding in lookup(word, place)]
        for node in found if all(isinstance(each, Import) for each in found) else ():
            assert isinstance(node, Import)
            path = imported_path(project, node)
            leads_there = f"{target}.".startswith(f"{path}.") and _loads(node, target)
            if leads_there and _has_run(node, place):
                return word + target.removeprefix(path)
    return None


def imported_path(project: Project, node: Import) -> str:
    """The absolute dotted name of what the import binds."""
    if not node.name:
        return node.module if node.alias else node.bound
    holder, importer = node.module, node.scope.module
    if levels := len(holder) - len(holder.lstrip(".")):
        parts = module_name(project, importer).split(".")
        package = parts[: len(parts) - levels + importer.path.endswith("__init__.py")]
        holder = ".".join(filter(None, [*package, holder.lstrip(".")]))
    return f"{holder}.{node.name}".lstrip(".")


def _loads(node: Import, target: str) -> bool:
    """`import urllib.parse` binds `urllib`, but does not bring `urllib.request`."""
    holder = target.rpartition(".")[0]
    return bool(node.name) or "." not in node.module or "." not in holder or holder == node.module


def _has_run(node: Import, place: Node) -> bool:
    tests = (outer.test for outer in node.ancestors() if isinstance(outer, If))
    if any("TYPE_CHECKING" in words(test) for test in tests):
        return False
    runs_at_import = place.scope.kind != "function" or place.scope is node.scope
    return node.end <= place.start or not runs_at_import


def new_name(project: Project, place: Node, target: str) -> tuple[str, Needed]:
    """`target` as a new import would spell it, and that import."""
    module = place.scope.module
    holder, _, last = target.rpartition(".")
    if target.startswith(f"{RUNTIME}."):
        holder, last = RUNTIME, target.removeprefix(f"{RUNTIME}.")
    if not holder:
        raise Declined(f"`{target}` cannot be imported here")
    if isinstance(import_module(project, module, holder), Package):
        prefix = holder.rpartition(".")[2].strip("_")
        wish = f"{prefix.upper() if last.isupper() else prefix}_{last}"
        is_used = any(module.code[at - 1] != "." for at in occurrences(module.code, last))
        alias = _free_name(project, module, wish) if is_used else ""
        return alias or last, Needed(module.path, holder, last, alias)
    top = holder.partition(".")[0]
    wish = f"request_{top}" if top == RUNTIME else f"_{holder.replace('.', '_')}"
    alias = _free_name(project, module, wish) if _is_taken(project, module, top) else ""
    return f"{alias or holder}.{last}", Needed(module.path, holder, "", alias)


def _free_name(project: Project, module: Module, wish: str) -> str:
    while _is_taken(project, module, wish):
        wish += "_"
    return wish


@cached
def _is_taken(project: Project, module: Module, word: str) -> bool:
    """Whether the file uses `word` for anything but the module of that name."""
    for offset in occurrences(module.code, word):
        node = module.node_at(offset, word)
        own = module.scope.scope_at(offset)
        bindings = lookup(word, node) if isinstance(node, Name) else own.bindings(word)
        bound = [each.node for each in bindings]
        is_module = all(
            isinstance(each, Import) and not (each.name or each.alias) for each in bound
        )
        if not is_module or (isinstance(node, Name) and not bound):
            return True
    return False


def free_variable(place: Node, *wishes: str) -> str:
    """The first of the names that the function does not mention."""
    scope = place.scope.named
    candidates = [*wishes, *(f"{wishes[0]}_{number}" for number in range(2, 100))]
    return next(name for name in candidates if not any(True for _ in occurrences(scope.code, name)))


def imported_name(project: Project, node: Node) -> str:
    """The dotted name that `node` has by its import, before any rule pack's aliases."""
    found = [binding.node for binding in definitions(project, node)]
    if found and isinstance(found[0], Import):
        return imported_path(project, found[0])
    if isinstance(node, Attr) and (base := imported_name(project, node.value)):
        return f"{base}.{node.attr}"
    return ""


def means_the_same(node: Node, place: Node) -> bool:
    """Whether the text of `node` could be copied to `place`."""
    if node.scope.module is not place.scope.module or not dotted(node):
        return False
    root = dotted(node).partition(".")[0]
    return lookup(root, node) == lookup(root, place)
