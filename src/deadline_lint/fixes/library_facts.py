"""The `[fix]` tables of the rule packs, merged for look-up."""

from deadline_lint.program.project import Project
from deadline_lint.settings.catalog import Table, names
from deadline_lint.settings.pack_schema import Pack, WordList
from deadline_lint.storage.memo import cached


class LibraryFacts:
    """`pack_schema.Rewrites` says what each table means."""

    def __init__(self, packs: list[Pack]) -> None:
        parts = [pack.fix for pack in packs]

        def merged(field: str) -> Table[bool]:
            return names(name for part in parts for name in getattr(part, field))

        self.counterparts = Table(
            ([name], other) for part in parts for name, other in part.counterparts.items()
        )
        self.ingress = Table((each.names, each) for part in parts for each in part.ingress)
        self.lasting_timeouts = merged("lasting_timeouts")
        self.silent_waits = merged("silent_waits")
        self.runs_later = merged("runs_later")
        self.runs_now = merged("runs_now")
        self.listeners = merged("listeners")
        self.lazy_reads = merged("lazy_reads")
        self.stores = merged("stores")
        self.memoisers = merged("memoisers")
        self.breakers = merged("breakers")
        self.lasting_writes = merged("lasting_writes")
        self.collections = merged("collections")
        self.memory_queues = merged("memory_queues")
        self.watched_connections = merged("watched_connections")
        self.unwatched_writes = merged("unwatched_writes")
        self._words = {
            kind: frozenset(word for part in parts for word in part.words.get(kind, ()))
            for kind in {kind for part in parts for kind in part.words}
        }

    def words(self, kind: WordList) -> frozenset[str]:
        return self._words.get(kind, frozenset())


@cached
def library_facts(project: Project) -> LibraryFacts:
    return LibraryFacts(project.catalog.packs)
