"""The fixes. Each module here lists its own in `FIXES`, best first."""

from importlib import import_module
from pathlib import Path
from typing import Any

from deadline_lint.fixes.strategy import Step, Strategy

_FILES = sorted(Path(__path__[0]).glob("[a-z]*.py"))
_MODULES = [import_module(f"{__name__}.{file.stem}") for file in _FILES]
_FOUND = [fix for module in _MODULES for fix in getattr(module, "FIXES", ())]

STRATEGIES: list[Strategy[Any]] = [each for each in _FOUND if isinstance(each, Strategy)]
STEPS: dict[str, Step[Any]] = {each.label: each for each in _FOUND if isinstance(each, Step)}
