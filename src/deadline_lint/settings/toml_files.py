"""Reads TOML into validated structs, with errors that name the file and the key."""

import re
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import tomli

from deadline_lint.errors import UsageError

T = TypeVar("T")


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomli.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise UsageError(f"{path}: TOML must be saved as UTF-8 ({error})") from error
    except (tomli.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{path}: {error}") from error


def validate(table: object, schema: type[T], where: str) -> T:
    try:
        return msgspec.convert(table, schema)
    except msgspec.ValidationError as error:
        problem = str(error).replace("`$.", "`")
        if unknown := re.match(r"Object contains unknown field `(.*?)`(.*)", problem):
            key, place = unknown.groups()
            nearest = get_close_matches(key, _keys(schema), n=1, cutoff=0.4)
            problem = f"unknown key `{key}`{place}"
            problem += f"; did you mean `{nearest[0]}`?" if nearest else ""
        raise UsageError(f"{where}: {problem}") from error


def _keys(schema: type) -> list[str]:
    _, structs = msgspec.json.schema_components([schema])
    return [key for struct in structs.values() for key in struct.get("properties", ())]
