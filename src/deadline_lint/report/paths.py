"""How every report names a file."""

import os


def shown_path(path: str | os.PathLike[str]) -> str:
    """Relative to the working directory, with forward slashes."""
    path = os.fspath(path)
    here = os.path.join(os.getcwd(), "")
    if path.startswith(here):
        return path[len(here) :].replace(os.sep, "/")
    try:
        return os.path.relpath(path).replace(os.sep, "/")
    except ValueError:  # On another Windows drive.
        return path.replace(os.sep, "/")


def repository_path(path: str) -> str:
    """GitHub reads paths from the top of the checkout, whatever the step's working directory."""
    workspace = os.environ.get("GITHUB_WORKSPACE")
    if workspace and path.startswith(prefix := os.path.join(workspace, "")):
        return path.removeprefix(prefix).replace(os.sep, "/")
    return shown_path(path)
