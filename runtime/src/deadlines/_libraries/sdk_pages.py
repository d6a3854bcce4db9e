"""A paginator sends nothing until it is iterated over, so it takes its mark along."""

from typing import Any

from .._wrapping import wrap
from .._writes import UNMARKED, Marked, mark
from . import around


def patch_botocore(module: Any) -> None:
    @around(module.PageIterator, "__init__")
    def init(original: Any, pages: Any, /, *args: Any, **kwargs: Any) -> None:
        original(pages, *args, **kwargs)
        if (said := mark.get()) is not UNMARKED:
            pages._method = wrap(pages._method, lambda: Marked(said))
