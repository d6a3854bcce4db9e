"""The project root and its `[tool.deadline-lint]` settings."""

import os
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from msgspec import Meta, Struct, ValidationError, convert
from msgspec.structs import fields

from deadline_lint.errors import UsageError
from deadline_lint.settings.toml_files import read_toml, validate

# A description says, in an error, what the value must be.
Seconds = Annotated[float, Meta(gt=0, lt=1e9, description="a number of seconds above zero")]
DottedName = Annotated[
    str, Meta(pattern=r"^\w+(\.\w+)+$", description="a dotted name, such as `shop.clock.left`")
]
Text = Annotated[str, Meta(pattern=r"[\w*]", description="a name or a pattern")]
NamePattern = Annotated[
    str, Meta(pattern=r"^[^\s:/]+$", description="a dotted name or pattern, such as `shop.rpc.*`")
]
PathPattern = Annotated[
    str, Meta(pattern=r"^(?!!?$)(?!.*\\(\w|$))", description="a path pattern with forward slashes")
]
_ROOT_MARKS = ("pyproject.toml", ".git")
_KINDS = {str: "a string", tuple: "a list, in square brackets", dict: "a table"}


class Config(Struct, frozen=True, rename="kebab", forbid_unknown_fields=True):
    """Paths and path patterns (gitignore style) are relative to the project root."""

    select: tuple[str, ...] = ("DL",)
    ignore: tuple[str, ...] = ()
    exclude: tuple[PathPattern, ...] = ()
    per_file_ignores: dict[PathPattern, tuple[str, ...]] = {}
    budget: Seconds | None = None
    baseline: str | None = None
    # Dotted-name patterns of handler functions, or of decorators or base classes that make them.
    handlers: tuple[NamePattern, ...] = ()
    offline_paths: tuple[PathPattern, ...] = ()
    durable_tasks: tuple[Text, ...] = ()
    # Patterns of function names, RPC method names or URLs that are safe to repeat.
    idempotent_operations: tuple[Text, ...] = ()
    idempotency_headers: tuple[Text, ...] = ()
    # A process-wide timeout that the application installs for calls that set none.
    default_timeout: Seconds | None = None
    # The team's own `remaining`: it takes a cap and returns seconds.
    time_left_function: DottedName | None = None
    rule_packs: tuple[str, ...] = ()


def find_root(path: Path) -> Path:
    """The nearest folder with a `pyproject.toml`, else the git root, else the folder given."""
    folder = path if os.path.isdir(path) else path.parent
    for parent in (folder, *folder.parents):
        # An installed package is no part of the project that holds its environment.
        installed = parent.parts[-2:-1] in (("site-packages",), ("dist-packages",))
        if (
            installed
            or os.path.isfile(f"{parent}/pyproject.toml")
            or os.path.exists(f"{parent}/.git")
        ):
            return parent
    # A host that names one file must see the same project as a run over the whole folder.
    here = Path.cwd()
    if folder.is_relative_to(here) and not is_too_wide(here):
        folder = here
    while os.path.isfile(folder / "__init__.py") and folder != folder.parent:
        folder = folder.parent
    return folder


def is_too_wide(folder: Path) -> bool:
    """Whether it holds all kinds of things, as the home folder does."""
    shared = (os.path.expanduser("~"), os.environ.get("TMPDIR", "/tmp"))
    return str(folder) in (folder.anchor, *map(os.path.realpath, shared))


def is_loose(root: Path) -> bool:
    """Whether it is no project, but only the place where a file or a package was left."""
    return is_too_wide(root) and not any(os.path.exists(root / each) for each in _ROOT_MARKS)


def load_config(root: Path) -> Config:
    file = root / "pyproject.toml"
    if not os.path.isfile(file):
        return Config()
    tools = validate(read_toml(file).get("tool", {}), dict[str, object], f"{file}: [tool]")
    if "deadline_lint" in tools:
        raise UsageError(f"{file}: [tool.deadline_lint] is not read; write [tool.deadline-lint]")
    where = f"{file}: [tool.deadline-lint]"
    table = validate(tools.get("deadline-lint", {}), dict[str, object], where)
    try:
        return validate(table, Config, where)
    except UsageError:
        for field in fields(Config):
            if (key := field.encode_name) in table:
                _check(table[key], field.type, f"{where}: `{key}`")
        raise


def _check(value: object, kind: Any, where: str) -> None:
    """Says what is wrong with a value in TOML's terms, where msgspec would use Python's."""
    try:
        convert(value, kind)
    except ValidationError:
        origin, parts = get_origin(kind), get_args(kind)
        if origin is tuple and isinstance(value, list):
            for item in value:
                _check(item, parts[0], f"{where}: each entry")
        elif origin is dict and isinstance(value, dict):
            for key, item in value.items():
                _check(key, parts[0], f"{where}: each key")
                _check(item, parts[1], f"{where}: `{key}`")
        elif origin in (Union, UnionType):
            _check(value, parts[0], where)
        wanted = parts[1].description if origin is Annotated else _KINDS[origin or kind]
        raise UsageError(f"{where} must be {wanted}, not {value!r}") from None
