"""The rules. Each module here that defines `RULE` is one."""

from importlib import import_module
from pathlib import Path

from deadline_lint.checks.rule import Rule

_MODULES = [
    import_module(f"{__name__}.{file.stem}") for file in Path(__path__[0]).glob("[a-z]*.py")
]
_FOUND: list[Rule] = [module.RULE for module in _MODULES if hasattr(module, "RULE")]

RULES: dict[str, Rule] = {rule.code: rule for rule in sorted(_FOUND, key=lambda rule: rule.code)}
