"""Works out what an expression stands for, across files, without running anything."""

import re
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from deadline_lint.program.bounds import (
    LONGEST_NAME,
    MOST_SUBCLASSES,
    MOST_VALUES,
    exceeds,
)
from deadline_lint.program.imports import import_module, module_of, submodule
from deadline_lint.program.making_values import (
    instantiated,
    library,
    merged,
    module_named,
    returned_by,
    spelled_out,
    tuple_of,
)
from deadline_lint.program.project import Project
from deadline_lint.program.store_search import filled_with, may_inherit, shared_state, stored_on
from deadline_lint.program.values import (
    Class,
    Container,
    Function,
    Given,
    Instance,
    Library,
    Package,
    Partial,
    Value,
    Values,
    Written,
)
from deadline_lint.storage.memo import remembered
from deadline_lint.syntax.arguments import own_parameter, passed_for
from deadline_lint.syntax.bindings import Binding
from deadline_lint.syntax.flow import called_as, final, lookup, reaching, results
from deadline_lint.syntax.nodes import (
    Assign,
    Attr,
    Call,
    Comp,
    Const,
    Def,
    Import,
    Item,
    Name,
    Node,
    Op,
    Param,
    is_none,
    is_super,
    last_word,
    operands,
)
from deadline_lint.syntax.scopes import Scope, function_of, scope_of
from deadline_lint.syntax.stores import (
    additions,
    own_members,
)

_TRANSPARENT_TYPES = frozenset(
    {"Optional", "Union", "Final", "ClassVar", "Awaitable", "ContextManager", "AsyncContextManager"}
    | {"AbstractContextManager", "AbstractAsyncContextManager"}
)
_COLLECTION_TYPE = re.compile(
    r"(?i)(async|mutable|frozen|default|ordered)?(list|set|dict|tuple|deque|mapping|sequence|collection|iterable|iterator|generator)"
)
_COPIES = frozenset(
    f"builtins.{name}" for name in ("list", "set", "tuple", "sorted", "reversed", "iter")
)
_TAKES_ELEMENT = frozenset({"get", "pop", "setdefault", "popleft"})
_TESTED = re.compile(r"isinstance[\s\\(]+(\w+)[\s)]*,")
_INSISTING = re.compile(r"\b(?:assert|not)[\s\\(]+$")
# The step from a module's name to the module, as if it were an attribute of the string.
_IMPORTED = "__import__"
# The packs' name for a task of the project's own job queue.
_OWN_TASK = "OwnTask()"


@remembered()
def evaluate(project: Project, node: Node) -> Values:
    if isinstance(node, Name):
        return _named(project, node.id, node, reaching(node))
    if isinstance(node, Attr):
        if shared := shared_state(project, node):
            return _of_bindings(project, shared)
        holders, is_exact = evaluate(project, node.value), is_super(node.value)
        if node.attr in project.catalog.words("assumed-decorator"):
            if assumed := _assumed_decorator(project, node, holders):
                return assumed
        return merged(v for each in holders for v in attribute(project, each, node.attr, is_exact))
    if isinstance(node, Call):
        return merged(_call(project, node))
    if isinstance(node, Def):
        return _defined(project, node)
    if isinstance(node, Assign):
        return evaluate(project, node.value) if node.value else ()
    if options := operands(node, "await", "yield", "or", "and") or operands(node, "if")[::2]:
        return merged(value for option in options for value in evaluate(project, option))
    if parts := operands(node, "[]"):
        holders = evaluate(project, parts[0])
        generic = [v for v in holders if isinstance(v, Class | Library)]
        tuples = [v for v in holders if isinstance(v, Container) and v.places]
        if tuples and isinstance(index := getattr(parts[-1], "value", None), float | int):
            return merged(v for each in tuples for v in _unpacked(project, each, int(index)))
        return merged([*generic, *elements(project, parts[0])])
    if parts := operands(node, "|"):
        piped = (
            v for each in parts if not isinstance(each, Const) for v in libraries(project, each)
        )
        if clients := [each for each in piped if each.name in project.catalog.role("piped")]:
            return merged(clients)
    return (Written(node),)


def _assumed_decorator(project: Project, node: Attr, holders: Values) -> Values:
    """As `@app.task(...)`, where a setting names the app's class, in a project that uses Celery."""
    use = called_as(node) or node
    is_decorator = isinstance(use.parent, Def) and use in use.parent.decorators
    is_unknown = all(isinstance(each, Library) and each.name.endswith("()()") for each in holders)
    names = project.catalog.role("assumed-decorator").names if is_decorator and is_unknown else ()
    named = (each for each in names if each.endswith(f".{node.attr}"))
    return tuple(Library(each) for each in named if project.mentioning(each.partition(".")[0]))


def libraries(project: Project, node: Node) -> list[Library]:
    return [value for value in evaluate(project, node) if isinstance(value, Library)]


def definitions(project: Project, node: Node) -> list[Binding]:
    """Where a name or an attribute gets its value, followed through the project's imports."""
    if isinstance(node, Name):
        found = reaching(node) or _starred(project, node.scope.module.scope, node.id)
    elif isinstance(node, Attr):
        found = [
            b for base in evaluate(project, node.value) for b in members(project, base, node.attr)
        ]
    else:
        return []
    return [each for binding in dict.fromkeys(found) for each in _followed(project, binding)]


@remembered()
def _followed(project: Project, binding: Binding) -> list[Binding]:
    node = binding.node
    if isinstance(node, Import) and node.name:
        source = import_module(project, node.scope.module, node.module)
        if inner := members(project, source, node.name):
            return [each for found in inner for each in _followed(project, found)]
    return [binding]


def _named(project: Project, name: str, place: Node, bindings: list[Binding]) -> Values:
    module = place.scope.module.scope
    if bindings := bindings or _starred(project, module, name):
        return _of_bindings(project, bindings)
    for star in module.bindings("*"):
        assert isinstance(star.node, Import)
        source = import_module(project, module.module, star.node.module)
        if isinstance(source, Library) and name in project.catalog.vocabulary(source.name):
            return attribute(project, source, name)
    return (library(project, f"builtins.{name}"),)


@remembered()
def _starred(project: Project, module: Scope, name: str) -> list[Binding]:
    for star in reversed(module.bindings("*")):
        assert isinstance(star.node, Import)
        if found := members(project, import_module(project, module.module, star.node.module), name):
            return found
    return []


def _of_bindings(project: Project, bindings: Iterable[Binding]) -> Values:
    return merged(value for binding in bindings for value in values_of(project, binding))


@remembered()
def values_of(project: Project, binding: Binding) -> Values:
    node = binding.node
    if isinstance(node, Import):
        return _imported(project, node)
    if isinstance(node, Def):
        return _defined(project, node)
    if isinstance(node, Param):
        return merged(
            (*_insisted_on(project, node.name, function_of(node)), *_parameter(project, node))
        )
    declared = instances(project, binding.annotation) if binding.annotation else ()
    if isinstance(node, Name) and node.scope.kind == "function":
        declared += _insisted_on(project, node.id, node.scope)
    if binding.value is None or binding.kind == "update":
        return declared
    if binding.kind == "caught":
        return instances(project, binding.value)
    values = (elements if binding.kind == "element" else evaluate)(project, binding.value)
    if isinstance(node.parent, Item):
        way = "__aenter__" if getattr(node.parent.parent, "is_async", False) else "__enter__"
        values = merged(v for each in values for v in entered(project, each, way) or [each])
    for index in binding.unpacked:
        values = merged(part for value in values for part in _unpacked(project, value, index))
    return merged((*values, *declared))


def _insisted_on(project: Project, name: str, function: Scope) -> Values:
    """The type in `assert isinstance(name, T)` or `if not isinstance(name, T)`."""
    code, found = function.module.code, list[Value]()
    for at in function.find("isinstance"):
        subject = _TESTED.match(code, at)
        if subject and subject[1] == name and _INSISTING.search(code, max(0, at - 80), at):
            test = function.module.node_at(at, "isinstance")
            if test and test.scope is function and (call := called_as(test)):
                found += instances(project, call.positional[-1])
    return tuple(v for v in found if not getattr(v, "name", "").startswith("builtins."))


def entered(project: Project, value: Value, *methods: str) -> Values:
    """What `with` gives, where the project's own context manager gives more than itself."""
    if not isinstance(value, Class | Instance) or not value.scope.holds(*methods):
        return ()
    ways = (each for name in methods for each in attribute(project, value, name))
    found = (v for way in ways if isinstance(way, Function) for v in returned(project, way.scope))
    return _as_made(project, (v for v in found if getattr(v, "scope", 0) is not value.scope), value)


def _unpacked(project: Project, value: Value, index: int) -> Values:
    if isinstance(value, Library):
        return (library(project, f"{value.name}.{index}", value),)
    if isinstance(value, Container):
        return value.places[index] if index < len(value.places) else value.elements
    parts = operands(value.node, "tuple", "list") if isinstance(value, Written) else []
    return evaluate(project, parts[index]) if index < len(parts) else ()


def _imported(project: Project, node: Import) -> Values:
    name = node.module if node.name or node.alias else node.bound
    source = import_module(project, node.scope.module, name)
    if isinstance(source, Library):
        if node.name in project.catalog.generated:
            return (Library(node.name),)
        source = spelled_out(project, source.name)
    return attribute(project, source, node.name) if node.name else (source,)


def _defined(project: Project, node: Def) -> Values:
    scope = scope_of(node)
    if node.kind == "class":
        return (Class(scope),)
    task = task_of(project, scope)
    return (task, Function(scope)) if task else (Function(scope),)


@remembered(None)
def task_of(project: Project, function: Scope) -> Library | None:
    """The broker's task that a decorator makes of the function, itself or through a wrapper."""
    hints = project.catalog.words("task")
    words = map(function.module.unaliased, function.decorator_words)
    for decorator in function.decorators if any(h in w for w in words for h in hints) else ():
        call = decorator if isinstance(decorator, Call) else None
        named = call.func if call else decorator
        if not any(hint in function.module.unaliased(last_word(named)) for hint in hints):
            continue
        wrappers = [v.scope for v in evaluate(project, named) if isinstance(v, Function)]
        inside = (each.func for own in wrappers for scope in own.family() for each in scope.calls)
        for found in (value for each in (named, *inside) for value in libraries(project, each)):
            if found.name in project.catalog.role("task"):
                task = Library(found.name, (call,) if call else (), function)
                return library(project, f"{found.name}()", task)
        if any(_can_be_queued(project, v) for own in wrappers for v in _made_inside(project, own)):
            return Library(_OWN_TASK, (), function)
    return None


def _made_inside(project: Project, decorator: Scope) -> Iterator[Value]:
    made = (each for scope in decorator.family() for each in results(scope))
    named = (each.func for each in made if isinstance(each, Call))
    return (value for each in named for value in evaluate(project, each))


def _can_be_queued(project: Project, value: Value) -> bool:
    methods = (e.name for e in value.scope.nested) if isinstance(value, Class) else ()
    return any(f"{_OWN_TASK}.{name}" in project.catalog.enqueues for name in methods)


def decorated_with(function: Scope, *names: str) -> bool:
    """Whether a decorator's spelling ends in one of the names, for Python's own decorators."""
    return any(word.endswith(names) for word in function.decorator_words)


def _bound_task(project: Project, function: Scope) -> Values:
    """A task declared with `bind=True` gets itself as its first argument."""
    if any(isinstance(each, Call) and each.keyword("bind") for each in function.decorators):
        return tuple(v for v in _defined(project, function.node) if isinstance(v, Library))
    return ()


def _parameter(project: Project, param: Param) -> Values:
    function = function_of(param)
    if function.params[0] is param and (task := _bound_task(project, function)):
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
    found = [*(instances(project, param.annotation) if param.annotation else ())]
    for part in (param.default, *operands(param.annotation, "[]")[2:]):
        if (
            isinstance(part, Call)
            and part.positional
            and any(
                v.name in project.catalog.role("dependency") for v in libraries(project, part.func)
            )
        ):
            found += (
                v
                for each in evaluate(project, part.positional[0])
                for v in called(project, each, part)
            )
        elif isinstance(part, Name | Attr):
            found += (v for v in evaluate(project, part) if not isinstance(v, Written))
    return merged([*found, Given(param)])


@remembered()
def instances(project: Project, annotation: Node) -> Values:
    """The objects that an annotation, or the type in an `except`, describes."""
    if isinstance(annotation, Const):
        return _quoted(project, annotation) if isinstance(annotation.value, str) else ()
    if options := operands(annotation, "|", "tuple"):
        return merged(value for option in options for value in instances(project, option))
    if parts := operands(annotation, "[]"):
        generic, arguments = last_word(parts[0]), parts[1:]
        if generic in _TRANSPARENT_TYPES or generic in ("Annotated", "Coroutine"):
            chosen = {"Annotated": arguments[:1], "Coroutine": arguments[-1:]}.get(
                generic, arguments
            )
            return merged(value for each in chosen for value in instances(project, each))
        if generic in ("type", "Type"):
            return tuple(
                Class(v.scope) for v in instances(project, arguments[0]) if isinstance(v, Instance)
            )
        if _COLLECTION_TYPE.fullmatch(generic):
            chosen = (
                arguments[-1:] if generic.lower().endswith(("dict", "mapping")) else arguments[:1]
            )
            if generic.lower() == "tuple" and arguments[-1].text != "...":
                return (tuple_of(instances(project, each) for each in arguments),)
            return (Container(merged(v for each in chosen for v in instances(project, each))),)
        return instances(project, parts[0])
    aliases = [b.value for b in definitions(project, annotation) if isinstance(b.value, Op)]
    if aliases:
        return merged(value for alias in aliases for value in instances(project, alias))
    if last_word(annotation) == "Self" and annotation.scope.kind == "class":
        return (Instance(annotation.scope),)
    return instantiated(project, evaluate(project, annotation))


def _quoted(project: Project, annotation: Const) -> Values:
    found: list[Value] = []
    for name in re.findall(r"(?:^|\||Optional\[)\s*([\w.]+)", str(annotation.value)):
        first, *rest = name.split(".")
        bindings = lookup(first, annotation) or annotation.scope.module.scope.bindings(first)
        values = _named(project, first, annotation, bindings)
        for word in rest:
            values = merged(each for value in values for each in attribute(project, value, word))
        found += instantiated(project, values)
    return merged(found)


@remembered()
def elements(project: Project, node: Node) -> Values:
    """What iterating over or indexing `node` can give."""
    if isinstance(node, Call):
        if isinstance(node.func, Attr) and node.name in ("values", "copy"):
            return elements(project, node.func.value)
        if isinstance(node.func, Attr) and node.name == "items":
            return (tuple_of([(), held]),) if (held := elements(project, node.func.value)) else ()
        names = {each.name for each in libraries(project, node.func)}
        if node.positional and "builtins.enumerate" in names:
            held = elements(project, node.positional[0])
            return (tuple_of([(), held]),) if held else ()
        waits = (
            wait for name in names if (wait := project.catalog.waits.get(name)) and wait.subject
        )
        if node.positional and (names & _COPIES or any(waits)):
            return elements(project, node.positional[0])
    parts: list[Node] = []
    found: list[Value] = []
    for value in evaluate(project, node):
        if isinstance(value, Container):
            found += value.elements
        elif isinstance(value, Written) and isinstance(value.node, Comp):
            parts += operands(value.node.element, "pair") or [value.node.element]
        elif isinstance(value, Written):
            parts += [
                part
                for item in operands(value.node, "list", "set", "tuple", "dict")
                for part in operands(item, "pair")[1:] or [item]
            ]
    if isinstance(node, Name | Attr):
        is_table = not parts and any(isinstance(v, Written) for v in evaluate(project, node))
        parts += additions(node) if node.scope.kind == "function" else ()
        for binding in definitions(project, node) if is_table else ():
            parts += filled_with(project, binding)
    return merged(
        [
            *found,
            *(
                v
                for part in parts[:MOST_VALUES]
                if not isinstance(part, Const)
                for v in evaluate(project, part)
            ),
        ]
    )


@remembered()
def _kept_in(project: Project, space: Library, name: str) -> Values:
    """What the project stores on an object that is there to take any attribute."""
    word = space.name.removesuffix("()").rpartition(".")[2]
    stores = stored_on(project, word, name)
    return _of_bindings(project, (b for b, holder in stores if space in evaluate(project, holder)))


def attribute(project: Project, value: Value, name: str, is_exact: bool = False) -> Values:
    """`is_exact` if the object is of this very class, as it is for `super()`."""
    if isinstance(value, Library):
        if value.name in project.catalog.role("namespace").names:
            if kept := _kept_in(project, replace(value, via=()), name):
                return kept
        return (
            (library(project, f"{value.name}.{name}", value),)
            if len(value.name) < LONGEST_NAME
            else ()
        )
    if isinstance(value, Given):
        return (
            (replace(value, suffix=f"{value.suffix}.{name}"),)
            if len(value.suffix) < LONGEST_NAME
            else ()
        )
    if isinstance(value, Written):
        is_named = name == _IMPORTED and isinstance(value.node, Const)
        return module_named(project, value.node) if is_named else ()
    is_librarys = isinstance(value, Instance) and _is_inherited(project, value, name, is_exact)
    found = () if is_librarys else _of_bindings(project, members(project, value, name))
    if isinstance(value, Package):
        inner = submodule(project, value, name)
        return found or ((inner,) if inner else ())
    if isinstance(value, Class | Instance):
        if found:
            bound = (each for member in found for each in _bound(project, member, value))
            own = (each for each in bound if not _is_a_siblings(project, each, value.scope))
            return _as_made(project, own, value)
        behind = (v for each in stands_for(project, value) for v in attribute(project, each, name))
        return merged((*_inherited(project, value, name), *behind))
    return ()


def _is_inherited(project: Project, value: Instance, name: str, is_exact: bool) -> bool:
    """Whether the method is that of a library's base, although a subclass overrides it."""
    found = members(project, value, name)
    if not found or not isinstance(method := found[0].node, Def):
        return False
    if method.scope in lineage(project, value.scope):
        return False
    inherited = (
        each.name for each in _inherited(project, value, name) if isinstance(each, Library)
    )
    return any(is_exact or value.origin or each in project.catalog.calls for each in inherited)


def _is_a_siblings(project: Project, value: Value, cls: Scope) -> bool:
    """Whether another subclass makes it, in its own version of a base class's abstract method."""
    if not isinstance(value, Library) or not value.origins or not value.via:
        return False
    maker = value.origins[-1].scope
    if maker.owner is None or maker.owner in lineage(project, cls):
        return False
    above = lineage(project, maker.owner)
    return cls not in above and any(
        each in above and each.bindings(maker.name) for each in lineage(project, cls)
    )


def _as_made(project: Project, values: Iterable[Value], holder: Class | Instance) -> Values:
    """What an object keeps of its constructor's parameters is what it was made with."""
    origin, found = holder.origin if isinstance(holder, Instance) else None, list[Value]()
    for value in values:
        given: Values = ()
        if origin and isinstance(value, Given) and function_of(value.param).name == "__init__":
            if (init := function_of(value.param)).node in (
                each.node for each in members(project, holder, "__init__")
            ):
                given = _seen_from(project, value, Function(init, True), origin)
        # A literal may be replaced from anywhere, so it proves nothing.
        found += [each for each in given if not isinstance(each, Written)] or [value]
    return merged(found)


@remembered()
def stands_for(project: Project, proxy: Class | Instance) -> Values:
    """What a proxy's `__getattr__` takes its attributes from, such as a module loaded late."""
    ways = (b.node for each in lineage(project, proxy.scope) for b in each.bindings("__getattr__"))
    found = (
        value
        for way in (ways if isinstance(proxy, Instance) else ())
        if isinstance(way, Def)
        for call in scope_of(way).calls
        if call.name == "getattr" and call.positional[1:] and own_parameter(call.positional[1])
        for value in evaluate(project, call.positional[0])
    )
    # One proxy behind another may lead back to it.
    return tuple(
        each
        for each in _as_made(project, found, proxy)
        if not isinstance(each, Instance) or not each.scope.holds("__getattr__")
    )


def _bound(project: Project, member: Value, receiver: Class | Instance) -> Values:
    if not isinstance(member, Function) or not member.scope.owner:
        return (member,)
    if decorated_with(member.scope, "property"):
        return returned(project, member.scope)
    if decorated_with(member.scope, "staticmethod", "setter", "deleter"):
        return (member,) if decorated_with(member.scope, "staticmethod") else ()
    is_bound = (
        member.bound
        or isinstance(receiver, Instance)
        or decorated_with(member.scope, "classmethod")
    )
    return (Function(member.scope, is_bound),)


def _inherited(project: Project, value: Class | Instance, name: str) -> Values:
    origin = value.origin if isinstance(value, Instance) else None
    like = Library("", (origin,) if origin else (), value.scope)
    suffix = "()" if isinstance(value, Instance) else ""
    return merged(
        each
        for base in library_bases(project, value.scope)
        for each in attribute(project, library(project, base + suffix, like), name)
    )


def members(project: Project, value: Value, name: str) -> list[Binding]:
    if isinstance(value, Package):
        module = module_of(project, value)
        if module is None:
            return []
        found = final(module.scope.bindings(name)) or list(_starred(project, module.scope, name))
        if found and all(is_none(each.value) for each in found):  # another module may set it
            stores = stored_on(project, value.path.rpartition("/")[2], name)
            return found + [each for each, holder in stores if value in evaluate(project, holder)]
        return found
    return (
        list(_class_members(project, value.scope, name))
        if isinstance(value, Class | Instance)
        else []
    )


@remembered()
def _class_members(project: Project, cls: Scope, name: str) -> list[Binding]:
    found: list[Binding] = []
    for each in lineage(project, cls):
        found += own_members(each, name)
        if any(isinstance(b.node, Def) or (b.value and not is_none(b.value)) for b in found):
            return found
    # A mixin or an abstract base may leave the attribute to its subclasses.
    found += (b for each in subclasses(project, cls, name) for b in own_members(each, name))
    if any(isinstance(b.node, Def) or (b.value and not is_none(b.value)) for b in found):
        return found
    is_inherited = not found and library_bases(project, cls)
    return found if is_inherited or name.startswith("__") else found + _set_late(project, cls, name)


def _set_late(project: Project, cls: Scope, name: str) -> list[Binding]:
    """By a subclass further down, or from outside, as in `service.client = Client()`."""
    family = [cls]
    for each in family:
        if not exceeds(project, len(family), MOST_SUBCLASSES):
            family += (heir for heir in subclasses(project, each, each.name) if heir not in family)
    below = [b for each in family[1:] for b in own_members(each, name) if b.value]
    return below + [
        binding
        for binding, holder in stored_on(project, cls.name, name)
        if any(getattr(each, "scope", None) in family for each in evaluate(project, holder))
    ]


@remembered()
def bases(project: Project, cls: Scope) -> Values:
    return merged(
        value
        for base in cls.node.bases
        if not base.keyword
        for value in evaluate(project, base.value)
    )


@remembered()
def lineage(project: Project, cls: Scope) -> list[Scope]:
    """The class, then the project's classes that it inherits from; shared bases come last."""
    above = [
        each
        for base in bases(project, cls)
        if isinstance(base, Class)
        for each in lineage(project, base.scope)
    ]
    return [cls, *reversed(dict.fromkeys(each for each in reversed(above) if each is not cls))]


@remembered()
def library_bases(project: Project, cls: Scope) -> list[str]:
    found = (
        base.name
        for each in lineage(project, cls)
        for base in bases(project, each)
        if isinstance(base, Library)
    )
    return [
        name
        for name in dict.fromkeys(found)
        if not name.startswith(("abc.", "typing.Generic", "builtins.object"))
    ]


@remembered()
def subclasses(project: Project, cls: Scope, word: str) -> list[Scope]:
    """The direct subclasses in files that mention `word`, unless there are very many."""
    paths = [] if has_many_heirs(project, cls, word) else project.mentioning(cls.name, word)
    heirs = (heir for module in project.modules(paths) for heir in may_inherit(module, cls.name))
    return [heir for heir in dict.fromkeys(heirs) if Class(cls) in bases(project, heir)]


def has_many_heirs(project: Project, cls: Scope, word: str) -> bool:
    """Whether `subclasses` gives up, so that what rests on it is incomplete."""
    return exceeds(project, len(project.mentioning(cls.name, word)), MOST_SUBCLASSES)


def _call(project: Project, node: Call) -> Iterable[Value]:
    if isinstance(node.func, Attr) and node.name in _TAKES_ELEMENT:
        yield from elements(project, node.func.value)
    for callee in evaluate(project, node.func):
        yield from called(project, callee, node)


def called(project: Project, callee: Value, call: Call) -> Values:
    """What calling `callee` at `call` gives."""
    if isinstance(callee, Library):
        return _library_call(project, callee, call)
    if isinstance(callee, Class):
        return (Instance(callee.scope, call),)
    if isinstance(callee, Function):
        return _function_result(project, callee, call)
    if isinstance(callee, Partial):
        return tuple(_partial_result(project, callee.call, call))
    if isinstance(callee, Given) and call not in callee.calls:
        return (Given(callee.param, f"{callee.suffix}()", (*callee.calls, call)),)
    return ()


@remembered()
def _function_result(project: Project, callee: Function, call: Call) -> Values:
    found = returned(project, callee.scope)
    return merged(each for value in found for each in _seen_from(project, value, callee, call))


@remembered()
def _partial_result(project: Project, partial: Call, call: Call) -> Values:
    targets = evaluate(project, partial.positional[0])
    return merged(value for target in targets for value in called(project, target, partial))


def _seen_from(project: Project, value: Value, callee: Function, call: Call) -> Values:
    if isinstance(value, Container) and value.places:
        seen = (
            merged(v for each in place for v in _seen_from(project, each, callee, call))
            for place in value.places
        )
        return (tuple_of(seen),)
    if isinstance(value, Given) and function_of(value.param) is callee.scope:
        given = passed_for(call, value.param, callee.bound)
        found = follow(project, evaluate(project, given), value) if given else ()
        return tuple(returned_by(each, call) for each in found) if value.calls else found
    return (returned_by(value, call),)


def follow(project: Project, values: Values, given: Given) -> Values:
    """Apply the attributes and calls that were recorded on a parameter."""
    calls = iter(given.calls)
    for step in re.findall(r"\w+|\(\)", given.suffix):
        call = next(calls) if step == "()" else None
        values = merged(
            each
            for value in values
            for each in (called(project, value, call) if call else attribute(project, value, step))
        )
    return values


def _library_call(project: Project, callee: Library, call: Call) -> Values:
    name, given = callee.name, call.positional
    if name == "builtins.super":
        return _super(project, call)
    if name == "typing.cast" and given[1:]:
        return merged((*evaluate(project, given[1]), *instances(project, given[0])))
    if name == "builtins.getattr" and given[1:]:
        word = given[1].value if isinstance(given[1], Const) else "?"
        found = (
            each
            for base in evaluate(project, given[0])
            for each in attribute(project, base, str(word))
        )
        return merged(found) if word == "?" or str(word).isidentifier() else ()
    fields = project.catalog.role("field")
    factory = call.keyword("default_factory") if name in fields else None
    if given and name in project.catalog.role("lazy-proxy") and not given[1:]:
        factory = given[0] if last_word(given[0]) else None  # no search follows a lambda
    if factory:
        makers = (v for v in evaluate(project, factory) if getattr(v, "name", "") not in fields)
        return merged(value for each in makers for value in called(project, each, call))
    if given and name in project.catalog.role("partial"):
        return (Partial(call),)
    if given and name in project.catalog.role("passthrough"):
        return evaluate(project, given[0])
    if given and name in project.catalog.role("importer"):
        names = (each for each in evaluate(project, given[0]) if not isinstance(each, Library))
        return merged(v for each in names for v in attribute(project, each, _IMPORTED))
    if name in project.catalog.role("task") and all(isinstance(each, Const) for each in given):
        return (replace(callee, origins=(*callee.origins, call)[-4:]),)  # it awaits its function
    return (library(project, f"{name}()", replace(callee, origins=(*callee.origins, call)[-4:])),)


def _super(project: Project, call: Call) -> Values:
    scope: Scope | None = call.scope
    while scope and scope.kind != "class":
        scope = scope.parent
    return tuple(
        Instance(base.scope)
        if isinstance(base, Class)
        else library(project, f"{base.name}()", Library("", (), scope))
        for base in (bases(project, scope) if scope else ())
        if isinstance(base, Class | Library)
    )


@remembered()
def returned(project: Project, function: Scope) -> Values:
    """The body is read only where the annotation leaves something open, as a client's does."""
    annotation = function.node.returns
    declared = instances(project, annotation) if annotation else ()
    manages = decorated_with(function, "contextmanager")
    if manages:
        declared = tuple(
            each for value in declared if isinstance(value, Container) for each in value.elements
        )
    if is_none(annotation) or (
        declared and not any(_says_little(project, value) for value in declared)
    ):
        return declared
    found = merged(value for result in results(function) for value in _result(project, result))
    if not found and function.owner and is_abstract(function):
        heirs = subclasses(project, function.owner, function.name)
        ways = (b.node for heir in heirs for b in heir.bindings(function.name))
        given = (
            v for way in ways if isinstance(way, Def) for v in returned(project, scope_of(way))
        )
        found = merged(each for each in given if isinstance(each, Library) and each.origins)
    if not manages and any(operands(node, "yield") for node in function.nodes):
        return (Container(found), *found)  # a framework's dependency stands for what it yields
    return merged((*found, *declared))


def is_abstract(method: Scope) -> bool:
    decorators = map(method.module.unaliased, method.decorator_words)
    return "abstractmethod" in decorators or method.holds("NotImplementedError")


def _result(project: Project, node: Node) -> Values:
    """Several objects that are returned together are kept apart, for the caller to unpack."""
    parts = operands(node, "tuple")
    if all(isinstance(each, Const | Op) for each in parts):
        return evaluate(project, node)
    # One tuple inside another could grow without end in a recursion.
    places = (evaluate(project, each) for each in parts)
    return (tuple_of(tuple(v for v in each if not getattr(v, "places", ())) for each in places),)


def _says_little(project: Project, value: Value) -> bool:
    if isinstance(value, Container):
        return any(_says_little(project, each) for place in value.places for each in place)
    if isinstance(value, Instance):
        return any(
            _says_little(project, Library(base)) for base in library_bases(project, value.scope)
        )
    if not isinstance(value, Library):
        return False
    top = value.name.partition(".")[0]
    return top != "builtins" and (
        top in project.catalog.libraries or top in project.catalog.generated
    )
