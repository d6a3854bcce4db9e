"""The project root and its `[tool.deadline-lint]` settings."""

import os
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from deadline_lint.errors import UsageError
from deadline_lint.settings.toml_files import read_toml, validate

Seconds = Annotated[float, Meta(gt=0, lt=1e9)]
DottedName = Annotated[str, Meta(pattern=r"^\w+(\.\w+)+$")]


class Config(Struct, frozen=True, rename="kebab", forbid_unknown_fields=True):
    """Paths and path patterns (gitignore style) are relative to the project root."""

    select: tuple[str, ...] = ("DL",)
    ignore: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    per_file_ignores: dict[str, tuple[str, ...]] = {}
    budget: Seconds | None = None
    baseline: str | None = None
    # Dotted-name patterns of handler functions, or of decorators or base classes that make them.
    handlers: tuple[str, ...] = ()
    offline_paths: tuple[str, ...] = ()
    durable_tasks: tuple[str, ...] = ()
    # Patterns of function names, RPC method names or URLs that are safe to repeat.
    idempotent_operations: tuple[str, ...] = ()
    idempotency_headers: tuple[str, ...] = ()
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
    return str(folder) in (os.path.expanduser("~"), folder.anchor)


def load_config(root: Path) -> Config:
    file = root / "pyproject.toml"
    if not os.path.isfile(file):
        return Config()
    tools = validate(read_toml(file).get("tool", {}), dict[str, object], f"{file}: [tool]")
    if "deadline_lint" in tools:
        raise UsageError(f"{file}: [tool.deadline_lint] is not read; write [tool.deadline-lint]")
    return validate(tools.get("deadline-lint", {}), Config, f"{file}: [tool.deadline-lint]")
