"""`python -m deadline_lint` is `deadline-lint`."""

from deadline_lint.hosts.lint_command import main

if __name__ == "__main__":
    raise SystemExit(main())
