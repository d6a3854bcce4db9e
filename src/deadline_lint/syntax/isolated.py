"""Parses a very long part in a process of its own, whose death costs only that file."""

import pickle
import subprocess
import sys

from msgspec import msgpack

from deadline_lint.errors import UnreadableSource
from deadline_lint.source.limits import CRASHED, with_deep_stack


def parse_in_subprocess(text: str, start: int, end: int, header: bool) -> bytes:
    """The encoded statements, or `UnreadableSource`."""
    # Without `-P`, modules in the working directory, the code under check, could be imported.
    child = subprocess.run(
        [sys.executable, "-P", "-m", __name__],
        input=pickle.dumps((text, start, end, header)),
        capture_output=True,
    )
    if child.returncode:
        raise UnreadableSource(CRASHED, text.count("\n", 0, start) + 1)
    result: bytes | UnreadableSource = pickle.loads(child.stdout)
    if isinstance(result, UnreadableSource):
        raise result
    return result


def _answer_parent() -> bytes | UnreadableSource:
    from deadline_lint.syntax.parsing import parse_part

    text, start, end, header = pickle.load(sys.stdin.buffer)
    try:
        return msgpack.encode(parse_part(text, start, end, header=header))
    except UnreadableSource as error:
        return error


if __name__ == "__main__":
    pickle.dump(with_deep_stack(_answer_parent), sys.stdout.buffer)
