"""The name to give pylint: `--load-plugins=deadline_lint.pylint`."""

from deadline_lint.hosts.pylint_plugin import register

__all__ = ["register"]
