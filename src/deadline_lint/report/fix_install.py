"""Says where to install the runtime from. The bare name would be a stranger's package."""

import json
import subprocess
import sys
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname


def runtime_source() -> str:
    """Beside wherever this tool was installed from."""
    with suppress(PackageNotFoundError, KeyError, ValueError, OSError, subprocess.SubprocessError):
        origin = json.loads(distribution("deadline-lint").read_text("direct_url.json") or "{}")
        if vcs := origin.get("vcs_info"):
            return _in_repository(origin["url"], vcs["commit_id"], vcs["vcs"])
        folder, environment = Path(url2pathname(urlsplit(origin["url"]).path)), Path(sys.prefix)
        # pre-commit installs from a clone in its cache, which no other machine has.
        if environment.name.startswith("py_env") and environment.parent.samefile(folder):
            url = _git(folder, "config", "remote.origin.url")
            return _in_repository(url, _git(folder, "rev-parse", "HEAD"))
        if (folder / "runtime").is_dir():
            return str(folder / "runtime")
    return "path/to/deadline-lint/runtime"


def _git(clone: Path, *arguments: str) -> str:
    command = ["git", "--git-dir", str(clone / ".git"), *arguments]
    return subprocess.check_output(command, text=True, timeout=10).strip()


def _in_repository(url: str, commit: str, vcs: str = "git") -> str:
    """`url` is as git takes it: also a folder, or `user@host:path`."""
    if Path(url).is_absolute():
        url = Path(url).as_uri()
    elif "://" not in url:
        url = "ssh://" + url.replace(":", "/", 1)
    elif (parts := urlsplit(url)).scheme.startswith("http"):  # a token is not to be printed
        url = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
    return f"{vcs}+{url}@{commit}#subdirectory=runtime"
