"""The life of a statement and its transaction, for every driver and ORM.

A statement may be cut for as long as a rollback would undo all that the request has done.
"""

import contextlib
import functools
import logging
import threading
import weakref
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from math import inf
from typing import Any, Self

from .._deadline import SHORTEST_WAIT, Deadline, Using, active
from .._errors import Cause, DeadlineExceeded
from .._progress import Event
from .._sites import stack
from .._writes import is_watching, lift, note_write, turned_down
from .cleanup import is_cleanup, is_handling_error
from .sql_text import Kind, classify
from .waits import Wait

# An attribute of the connection classes whose statements are seen without an ORM's help.
WATCHED = "_deadlines_watched"
# Where libraries set a connection up, try it or reset it.
_UPKEEP = frozenset(
    """
    __connect _check_connection _do_ping_w_event _finalize_fairy _reset_connection
    close_if_health_check_failed close_if_unusable_or_obsolete connect reset
    """.split()  # noqa: SIM905
)
_WRITES = (Kind.WRITE, Kind.LASTING)
_ALWAYS_RUN = (Kind.SETTING, Kind.ROLLBACK, Kind.COMMIT)

Execute = Callable[[], Any]
running: ContextVar["Statement | None"] = ContextVar("deadlines.statement", default=None)


class Driver:
    """What differs between drivers. This base knows of no rollback, so every write lasts."""

    dialect = "other"
    # Raised in place of a statement. SQLAlchemy would drop its connection after a TimeoutError.
    error: Callable[[str], Exception] | None = None
    is_async = False

    def kind_of(self, sql: Any) -> Kind:
        return sql if isinstance(sql, Kind) else classify(sql, self.dialect)

    def address(self, connection: Any) -> str | None:
        """The server's host and port, for the log."""
        return None

    def in_transaction(self, connection: Any) -> bool:
        return False

    def can_undo(self, connection: Any, sql: Any) -> bool:
        """Whether this statement would run inside a transaction."""
        return False

    def is_busy(self, connection: Any) -> bool:
        """Whether rows are still being read, so that a rollback would wait for their reader."""
        return False

    def can_cut(self, statement: "Statement") -> bool:
        return True

    def can_refuse(self, connection: Any) -> bool:
        return True

    def execute(self, statement: "Statement", execute: Execute) -> Any:
        """Run a statement, and stop it when `statement.left()` is spent."""
        return execute()

    def roll_back(self, connection: Any) -> Any:
        return connection.rollback()


@functools.cache
def unsupported(name: str) -> Driver:
    logging.getLogger("deadlines").warning("queries through %s do not end at the deadline", name)
    return Driver()


class Transaction:
    """What is known of a connection's open transaction."""

    wrote = False
    holds_work = False  # Some of its writes are not cleanup's.
    holds_timed_work = False  # Some of those were made under a deadline that can cut.
    lacks_part = False  # One of its statements was refused or cut.
    is_aborted = False  # The server will do nothing more in it.
    is_inherited = False  # It was open before its request began, so no failure will end it.
    is_shared = False  # Two requests have used its connection at once.
    is_over = False  # Its driver has begun the next already.

    def __init__(self, deadline: Deadline) -> None:
        self.ending = threading.Lock()
        self.belong_to(deadline)

    def belong_to(self, deadline: Deadline) -> None:
        # A scope's last error could keep the connection alive. A request's is dropped at its end.
        self.progress = weakref.ref(deadline.progress)
        self.request = deadline if any(each.is_ingress for each in deadline.outwards()) else None
        self.thread: int | None = None

    def is_left_over(self) -> bool:
        if self.request is None:
            return False
        return self.is_aborted or (self.request.progress.was_cut and not self.is_inherited)


_transactions: weakref.WeakKeyDictionary[Any, Transaction] = weakref.WeakKeyDictionary()


def run(driver: Driver, connection: Any, sql: Any, execute: Execute, holder: Any = None) -> Any:
    """Execute `sql`, which may be given as its Kind. `holder` stands for a bare C connection."""
    holder = connection if holder is None else holder
    statement = _start(driver, connection, sql, holder)
    if statement is None:
        return execute()
    if statement.finds_leftover():
        _end(statement.transaction, driver, connection, holder)
        statement.join()
    if statement.would_commit_half():
        error = statement.refused()
        _end(statement.transaction, driver, connection, holder)
        raise error
    with statement:
        return execute() if statement.left() == inf else driver.execute(statement, execute)


async def run_async(
    driver: Driver, connection: Any, sql: Any, execute: Callable[[], Awaitable[Any]]
) -> Any:
    statement = _start(driver, connection, sql, connection)
    if statement is None:
        return await execute()
    if statement.finds_leftover():
        del _transactions[connection]
        with Using(None):
            await driver.roll_back(connection)
        statement.join()
    if statement.would_commit_half():
        error = statement.refused()
        with Using(None):
            await driver.roll_back(connection)
        raise error
    with statement:
        return await (execute() if statement.left() == inf else driver.execute(statement, execute))


def _start(driver: Driver, connection: Any, sql: Any, holder: Any) -> "Statement | None":
    deadline, outer = active.get(), running.get()
    if outer and outer.connection is connection:
        return None
    if deadline is not None and not deadline.progress.ended:
        return Statement(deadline, driver, connection, sql, holder)
    # Whatever this adds to the transaction is not a request's to roll back.
    known = _transactions.get(holder)
    if known and not (known.is_aborted and driver.in_transaction(connection)):
        known.is_shared = True
        _transactions.pop(holder, None)
    return None


def _end(transaction: Transaction, driver: Driver, connection: Any, holder: Any) -> None:
    with transaction.ending, Using(None):
        if _transactions.get(holder) is transaction:
            driver.roll_back(connection)
            _transactions.pop(holder, None)


def _end_leftover(transaction: Transaction, driver: Driver, link: Callable[[], Any]) -> None:
    """A connection that outlives a cut request may have no one else to end its transaction."""
    connection = link()
    if connection and transaction.thread == threading.get_ident() and transaction.is_left_over():
        with contextlib.suppress(Exception):  # It may be closed, or in a block that will end it.
            if not driver.is_busy(connection):
                _end(transaction, driver, connection, connection)


class Statement(Wait):
    spared_under = _UPKEEP
    was_cut = False

    def __init__(
        self, deadline: Deadline, driver: Driver, connection: Any, sql: Any, holder: Any
    ) -> None:
        super().__init__(deadline, "SQL")
        self.driver, self.connection, self._holder, self._sql = driver, connection, holder, sql
        self.kind = driver.kind_of(sql)
        self._is_work = self.bounded
        self.join()

    def join(self) -> None:
        known, is_open = (
            _transactions.get(self._holder),
            self.driver.in_transaction(self.connection),
        )
        if known and is_open and not known.is_over:
            self.transaction = known
            return
        if known:
            known.is_shared = True  # In case its statement is only just starting.
        self.transaction = _transactions[self._holder] = Transaction(self.deadline)
        if is_open and not known:
            self._inherit()

    def _inherit(self) -> None:
        transaction = self.transaction
        transaction.belong_to(self.deadline)
        transaction.wrote = True  # For all that is known.
        transaction.holds_work, transaction.is_inherited = False, transaction.request is not None

    def finds_leftover(self) -> bool:
        """Whether a request that was cut left its transaction open. If not, take it over."""
        transaction, previous = self.transaction, self.transaction.request
        if transaction.progress() is self.deadline.progress:
            return False
        if transaction.is_left_over() and self._holder is self.connection:
            return True
        if previous and not previous.progress.ended:
            transaction.is_shared = True
            if transaction.holds_work:  # This request may commit it.
                self._lift(previous)
        self._inherit()
        return False

    def would_commit_half(self) -> bool:
        """Whether this commits work of which a part was cut, skipped or replaced by a fallback.

        Cleanup is no exception: a commit in `finally` would store what came before the cut.
        """
        transaction = self.transaction
        if self.kind is not Kind.COMMIT or not transaction.holds_work:
            return False
        if transaction.holds_timed_work:  # Detaching the commit does not complete the work.
            timed = (each for each in self.deadline.outwards() if not each.hidden)
            self.deadline = next(timed, self.deadline)
        was_cut = transaction.lacks_part or self.deadline.progress.first_cut
        has_timed_out = is_handling_error() and self.deadline.may_have_timed_out()
        return (
            transaction.is_aborted or bool(was_cut and turned_down(self.deadline)) or has_timed_out
        )

    def _follows_fallback(self) -> bool:
        if not (self._is_work and self.deadline.progress.first_cut and turned_down(self.deadline)):
            return False
        return not is_cleanup(stack(), also=_UPKEEP, exits=False)

    def refused(self) -> Exception:
        """The driver's own error, for a statement that is not sent."""
        assert self.driver.error is not None
        reason = self._record_refusal()
        error = self.driver.error(str(reason))
        error.__cause__ = reason
        return error

    def _record_refusal(self) -> DeadlineExceeded:
        reason = self.deadline.refuse(
            turned_down(self.deadline) or Cause.EXPIRED, event=self.event()
        )
        self.transaction.lacks_part = True
        if self.transaction.holds_work or (self.kind in _WRITES and is_watching()):
            self.deadline.nearest().refused_write = reason.cause
        return reason

    def _address(self) -> str | None:
        with contextlib.suppress(Exception):  # A closed connection may no longer say.
            return self.driver.address(self.connection)
        return None

    def event(self) -> Event:
        return super().event()._replace(host=self._address())

    def _lift(self, deadline: Deadline) -> None:
        lift(deadline, "SQL", None if deadline.progress.first_write else self._address())

    def left(self) -> float:
        # Cutting it could abort another request's transaction, or hit its statement.
        return inf if self.transaction.is_shared else super().left()

    def __enter__(self) -> Self:
        driver, transaction, kind = self.driver, self.transaction, self.kind
        if kind in (Kind.CALL, Kind.HOLD, *_WRITES) and not is_watching():
            kind = Kind.READ
        self._can_undo = (
            kind in (Kind.WRITE, Kind.CALL)
            and not transaction.is_inherited
            and driver.can_undo(self.connection, self._sql)
        )
        if driver.error is None:
            if kind not in (Kind.READ, *_ALWAYS_RUN):
                note_write("SQL", self._address())
            self.bounded = False
        elif kind in _WRITES and self._follows_fallback():
            raise self.refused()
        elif kind in _WRITES and not self._can_undo:
            self._lift(self.deadline)
            self.bounded = False
        elif kind in _ALWAYS_RUN:
            if kind is Kind.COMMIT and transaction.wrote:
                self._lift(self.deadline)
            self.bounded = False
        elif self.deadline.hidden:
            self.check()
        elif Wait.left(self) < SHORTEST_WAIT and driver.can_refuse(self.connection):
            raise self.refused()
        if kind in _WRITES and turned_down(self.deadline):
            self._is_work = False  # Only cleanup gets this far.
        self.bounded = self.bounded and driver.can_cut(self)
        self._effect, self._token = kind, running.set(self)
        return self

    def __exit__(self, _: object, error: BaseException | None, traceback: object) -> None:
        running.reset(self._token)
        kind, transaction = self._effect, self.transaction
        is_open = self.driver.in_transaction(self.connection)
        if self.deadline.hidden:
            super().__exit__(None, None, None)
        if self.was_cut and isinstance(error, Exception):
            reason = self._record_refusal()
            reason.__cause__, error.__cause__ = error.__cause__, reason
            transaction.is_aborted = is_open and self.driver.dialect == "postgresql"
        elif self._can_undo:
            transaction.wrote = True
            transaction.holds_work |= self._is_work
            transaction.holds_timed_work |= self._is_work and not self.deadline.hidden
        elif kind in (Kind.CALL, Kind.HOLD):
            self._lift(self.deadline)
        elif kind is Kind.ROLLBACK:
            transaction.lacks_part = transaction.is_aborted = False
        if not is_open:
            if transaction.wrote and error is None and kind is not Kind.ROLLBACK:
                self._lift(self.deadline)  # SQLite commits at a RELEASE, too.
        elif error is None and (kind is Kind.COMMIT or self._sql is Kind.ROLLBACK):
            transaction.is_over = True
        elif transaction.thread is None and self._holder is self.connection:
            transaction.thread = threading.get_ident()
            if transaction.request and not self.driver.is_async:
                link = weakref.ref(self.connection)
                undo = functools.partial(_end_leftover, transaction, self.driver, link)
                self.deadline.progress.undo += (undo,)
        # SQLite keeps this for its rows, and a connection may rely on being freed at once.
        self.frames = self.connection = self._holder = None
