"""Follows a library's thing through one file, from where it is read to where it is kept."""

from collections.abc import Iterable

from msgspec import Struct

from deadline_lint.program.bounds import COMMON_HOLDER_FILES
from deadline_lint.program.callees import edges_from, functions, invocation
from deadline_lint.program.callers import given_for
from deadline_lint.program.name_matches import BUILT_IN_METHODS
from deadline_lint.program.name_search import (
    may_import,
    takers_of_import,
    users_of_global,
    users_of_member,
)
from deadline_lint.program.project import Project
from deadline_lint.program.references import foresee
from deadline_lint.program.resolver import (
    bases,
    definitions,
    elements,
    entered,
    evaluate,
    fields_of,
    instances,
    libraries,
    library_bases,
    made_instead,
    returned,
    stands_for,
    values_of,
)
from deadline_lint.program.roles import calls_role
from deadline_lint.program.store_search import app_item, is_app_table, yielded_key
from deadline_lint.program.values import (
    Class,
    Container,
    Function,
    Given,
    Instance,
    Library,
    Partial,
    Value,
    Values,
    Written,
)
from deadline_lint.semantics.held_by_name import by_name, held_in, is_unknown
from deadline_lint.semantics.library_names import Purpose, library_names
from deadline_lint.settings.pack_schema import Role
from deadline_lint.storage.memo import remembered
from deadline_lint.syntax.arguments import passed_for, written
from deadline_lint.syntax.flow import called_as
from deadline_lint.syntax.mentions import Mention
from deadline_lint.syntax.module import Module
from deadline_lint.syntax.nodes import (
    Arg,
    Assign,
    Attr,
    Call,
    Comp,
    Const,
    Def,
    Item,
    Jump,
    Loop,
    Name,
    Node,
    Op,
    Param,
    is_op,
    last_word,
    operands,
)
from deadline_lint.syntax.scopes import Scope, scope_of
from deadline_lint.syntax.stores import ADDERS

# A file, and a name to follow in it: `word` for a bare one, `.word` for an attribute.
Lead = tuple[str, str]

_CARRYING = ("await", "or", "and", "if", "[]", "|", "list", "tuple", "set", "dict", "pair")
_HOLDING: tuple[Role, ...] = ("collection", "transparent-type")


class Found(Struct, array_like=True):
    # Where the name of what is called ends.
    uses: set[int] = set()
    leads: set[Lead] = set()


@remembered(False)
def _leads_on(project: Project, purpose: Purpose, value: Value) -> bool:
    """Whether the value is one of the things that are sought, or can give one."""
    known = library_names(project, purpose)
    inner: Iterable[Value] = ()
    if isinstance(value, Library):
        return value.name.removesuffix(".?") in known.on_the_way
    if isinstance(value, Class | Instance):
        inherited = library_bases(project, value.scope)
        if any(base in known.on_the_way and base not in known.models for base in inherited):
            return True
        made = Instance(value.scope) if isinstance(value, Class) else value
        given = entered(project, made, "__enter__", "__aenter__", "__call__")
        inner = (*stands_for(project, made), *made_instead(project, made.scope), *given)
    elif isinstance(value, Function):
        inner = returned(project, value.scope)
    elif isinstance(value, Partial):
        inner = evaluate(project, value.call.positional[0])
    elif isinstance(value, Container):
        inner = value.elements
    return any(_leads_on(project, purpose, each) for each in inner)


def is_handed_in(project: Project, value: Value) -> bool:
    """Whether only the callers can tell what it is: its type is open, a protocol or a stub's."""
    if not isinstance(value, Given):
        return False
    declared = instances(project, value.param.annotation) if value.param.annotation else ()
    return all(_is_open(project, each) for each in declared)


def _is_open(project: Project, declared: Value) -> bool:
    table = project.catalog.role("open-type")
    if isinstance(declared, Instance):
        own = bases(project, declared.scope)
        return any(isinstance(each, Library) and each.name in table for each in own)
    return isinstance(declared, Library) and declared.name in table


def _may_collect(project: Project, node: Node) -> bool:
    made = (each.name for each in libraries(project, node))
    return not isinstance(node, Call) or any(e in project.catalog.role("collection") for e in made)


class Follower:
    """Follows values from the places where a name is read to those where they are kept."""

    def __init__(self, project: Project, purpose: Purpose, module: Module) -> None:
        self.project, self.purpose, self.module = project, purpose, module
        self.found = Found(set(), set())
        self._seen: set[object] = set()

    def follow_all(self, mentions: list[Mention], is_attribute: bool) -> None:
        for mention in mentions:
            is_read = mention.form in ("quoted", "attribute" if is_attribute else "name")
            if is_read and self._is_worth_parsing(mention):
                if node := mention.parse():
                    self._follow(node)

    def pass_on(self, word: str) -> None:
        """Other files may import from this one what it imports."""
        if self._any(
            v for b in self.module.scope.bindings(word) for v in values_of(self.project, b)
        ):
            bare, dotted = takers_of_import(self.project, self.module, word)
            self.found.leads.update([(e, word) for e in bare], [(e, f".{word}") for e in dotted])

    def _is_worth_parsing(self, mention: Mention) -> bool:
        if (name := mention.dotted_name()) is None or is_app_table(self.project, mention):
            return True
        own = foresee(self.project, mention, name[0])
        if own is None or any(isinstance(each, Container) for each in own):
            return True
        if any(isinstance(each, Written) and not isinstance(each.node, Const) for each in own):
            return True  # a collection, or the alias of a type
        if any(getattr(each, "name", "") in self.project.catalog.role(*_HOLDING) for each in own):
            return True
        values = (foresee(self.project, mention, name[0] + name[1]) or ()) if name[1] else own
        if self._any(values):
            return True
        if self.purpose == "outbound" and name[0][1:] and is_unknown(self.project, own):
            if self._any(held_in(self.project, mention.word)):
                return True
        # In `request.session.get(...)`, the attribute is far likelier a mapping than a client.
        is_mapping = not name[1] or name[1][-1] in BUILT_IN_METHODS
        given = (
            each for each in own if isinstance(each, Given) and is_handed_in(self.project, each)
        )
        return any(not (is_mapping and each.suffix) for each in given)

    def _any(self, values: Iterable[Value]) -> bool:
        return any(_leads_on(self.project, self.purpose, each) for each in values)

    def _values(self, node: Node) -> Values:
        values = evaluate(self.project, node)
        is_open = self.purpose == "outbound" and is_unknown(self.project, values)
        return (*values, *by_name(self.project, node)) if is_open else values

    def _holds(self, node: Node) -> bool:
        values = self._values(node)
        return (
            self._any(values)
            or any(map(self._may_be_handed_one, values))
            or any(map(self._holds, operands(node, "tuple")))
            or (_may_collect(self.project, node) and self._any(elements(self.project, node)))
        )

    def _may_be_handed_one(self, value: Value) -> bool:
        """As a parameter may be, or what one gives when called, or by `pipeline()` or such."""
        if not isinstance(value, Given) or not is_handed_in(self.project, value):
            return False
        known, word = library_names(self.project, self.purpose), value.suffix.rpartition(".")[2]
        makers = known.on_the_way.words - known.entries.words
        return word in ("", "()") or (word.endswith("()") and word[:-2] in makers)

    def _follow(self, node: Node) -> None:
        """Goes outwards through the expression for as long as it carries the value."""
        while node not in self._seen:
            self._seen.add(node)
            parent = node.parent
            if node.scope.name == "__getattr__":  # a proxy stands for whatever it reads there
                self._member(node.scope, node.scope.name)
            is_entered = self.purpose in ("resource", "query") and isinstance(parent, Item | Loop)
            is_run = called_as(node) or (self.purpose == "outbound" and isinstance(parent, Arg))
            if self.purpose == "retry" or is_entered or (is_run and self._is_entry(node)):
                self.found.uses.add(node.end)
            if isinstance(parent, Arg) and isinstance(call := parent.parent, Call):
                is_named = isinstance(node, Const) and self._holds(call)
                if not (is_named or (self._holds(node) and self._pass(node, call))):
                    return
                node = call
            elif key := yielded_key(node):
                self._member(node.scope, key)
            elif isinstance(parent, Attr | Comp) or is_op(parent, *_CARRYING):
                node = parent or node
            elif (call := called_as(node)) and self._holds(call):
                node = call
            elif not call:
                self._keep(node)

    def _is_entry(self, func: Node) -> bool:
        entries = library_names(self.project, self.purpose).entries
        return any(
            (isinstance(each, Library) and (each.name in entries or each.name.endswith(".?")))
            or (isinstance(each, Partial) and self._any([each]))
            or (
                is_handed_in(self.project, each)
                and isinstance(func, Attr)
                and entries.may_end_in(func.attr)
            )
            or (
                is_handed_in(self.project, each)
                and isinstance(func, Name)
                and called_as(func) is not None
            )
            for each in self._values(func)
        )

    def _pass(self, node: Node, call: Call) -> bool:
        """Follows an argument into the function that takes it. Says whether the result holds it."""
        if isinstance(call.func, Attr) and call.name in ADDERS:
            self._store(call.func.value)
        elif call.name == "isinstance" and call.positional and call.scope.kind == "function":
            self._local(call.scope, last_word(call.positional[0]) or call.name)
        for edge in edges_from(self.project, call):
            if run := invocation(self.project, edge):
                self._enter(node, run, Function(edge.callee, edge.bound))
        for callee in evaluate(self.project, call.func) if self.purpose == "outbound" else ():
            if isinstance(callee, Class):
                for name, argument in fields_of(self.project, callee.scope).items():
                    if written(call, argument) is node:
                        self._member(callee.scope, name)
            elif isinstance(callee, Given) and not callee.suffix:  # a callback is handed it
                for given in given_for(self.project, callee.param):
                    for function in functions(self.project, given):
                        self._enter(node, call, function)
        return calls_role(self.project, call, "dependency") or self._holds(call)

    def _enter(self, argument: Node, call: Call, callee: Function) -> None:
        for param in callee.scope.params:
            if passed_for(call, param, callee.bound) is argument:
                if is_handed_in(self.project, Given(param)):
                    self.found.leads.add((callee.scope.module.path, param.name))

    def _keep(self, node: Node) -> None:
        """Follows whatever the statement keeps the value in."""
        parent, scope = node.parent, node.scope
        if isinstance(parent, Param) and isinstance(parent.parent, Def):
            self._local(scope_of(parent.parent), parent.name)
        elif isinstance(parent, Arg) and isinstance(parent.parent, Def) and self._holds(node):
            cls = scope_of(parent.parent)
            self._name(scope, cls.name)
            for word in ("self", "super"):
                self.follow_all(self.module.mentions(word, cls.body_start, cls.end), False)
        elif isinstance(parent, Def):
            made = [each for each in evaluate(self.project, parent) if isinstance(each, Library)]
            if self._any(instances(self.project, node) if node is parent.returns else made):
                self._name(scope, parent.name)
        elif isinstance(parent, Assign | Item | Loop):
            targets = parent.targets if isinstance(parent, Assign) else [parent.target]
            is_type = not isinstance(node, Call) and self._any(instances(self.project, node))
            if node not in targets and (is_type or self._holds(node) or self._is_dependency(node)):
                for target in filter(None, targets):
                    self._store(target)
        elif (isinstance(parent, Jump) or is_op(parent, "yield")) and scope.parent:
            if self._any(evaluate(self.project, node)) or self._any(elements(self.project, node)):
                if scope.name:
                    self._name(scope.parent, scope.name)
                else:
                    self._follow(scope.node)
                if isinstance(parent, Op):  # as in Twisted's `client = yield connect()`
                    self._follow(parent)

    def _is_dependency(self, node: Node) -> bool:
        return any(calls_role(self.project, each, "dependency") for each in node.walk())

    def _store(self, target: Node) -> None:
        scope = target.scope
        if isinstance(target, Name):
            is_global = scope.kind == "function" and not scope.bindings(target.id)
            self._name(self.module.scope if is_global else scope, target.id)
            for table in definitions(self.project, target) if is_global else ():
                if (home := table.node.scope).module is not self.module:
                    self._name(home, last_word(table.node))
        elif isinstance(target, Attr):
            self._local(scope, target.attr)
            self._member(scope, target.attr)
        elif item := app_item(self.project, target):
            paths = self.project.mentioning(item[1])
            self.found.leads.update((path, dot + item[0]) for path in paths for dot in ("", "."))
        else:
            for part in operands(target, "[]")[:1] or operands(target, "tuple", "list"):
                self._store(part)

    def _name(self, scope: Scope, word: str) -> None:
        """Follows a name that `scope` binds, wherever it can be seen."""
        if scope.kind == "function":
            self._local(scope, word)
        elif scope.kind == "class":
            self._member(scope, word)
        else:
            home, dotted = scope.module, {*self.project.mentioning(f".{word}")}
            for user in users_of_global(self.project, home, word):
                if user == home.path or may_import(self.project, user, word):
                    self.found.leads.add((user, word))
                if user in dotted or (user == home.path and f".{word}" in home.text):
                    self.found.leads.add((user, f".{word}"))

    def _local(self, function: Scope, word: str) -> None:
        if (function, word) not in self._seen:
            self._seen.add((function, word))
            start = function.body_start if function.blocks else function.start
            for mention in self.module.mentions(word, start, function.end):
                if mention.is_read and (node := mention.parse()):
                    self._follow(node)

    def _member(self, scope: Scope, word: str) -> None:
        classes = filter(None, [scope.enclosing_class])
        if word.endswith("__"):  # Python calls it, where the class is used
            for cls in classes:
                self._name(cls.parent or self.module.scope, cls.name)
            return
        paths = [self.module.path]
        if not word.startswith("__"):
            paths += users_of_member(self.project, classes, word, COMMON_HOLDER_FILES).paths
        self.found.leads.update((path, f".{word}") for path in paths)
