"""The `[fix]` tables of the rule packs, merged for look-up."""

from deadline_lint.program.project import Project
from deadline_lint.settings.catalog import Table, names
from deadline_lint.settings.pack_schema import Pack
from deadline_lint.storage.memo import remembered


def _mapping(tables: list[dict[str, str]]) -> Table[str]:
    return Table(([pattern], value) for table in tables for pattern, value in table.items())


class Knowledge:
    def __init__(self, packs: list[Pack]) -> None:
        parts = [pack.fix for pack in packs]
        self.timeout_attributes = _mapping([part.timeout_attributes for part in parts])
        self.default_timeouts = _mapping([part.default_timeouts for part in parts])
        self.counterparts = _mapping([part.counterparts for part in parts])
        self.lasting_timeouts = names(name for part in parts for name in part.lasting_timeouts)
        self.sensitive_calls = names(name for part in parts for name in part.sensitive_calls)
        self.silent_waits = names(name for part in parts for name in part.silent_waits)
        self.runs_later = names(name for part in parts for name in part.runs_later)
        self.runs_now = names(name for part in parts for name in part.runs_now)
        self.stores = names(name for part in parts for name in part.stores)
        self.write_verbs = names(name for part in parts for name in part.write_verbs)
        self.stream_words = names(name for part in parts for name in part.stream_words)
        self.ingress = Table((each.names, each) for part in parts for each in part.ingress)


@remembered()
def knowledge(project: Project) -> Knowledge:
    return Knowledge(project.catalog.packs)
