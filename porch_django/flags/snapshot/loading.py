"""Reading the committed flags without disturbing the caller's transaction or event loop."""

from contextlib import suppress
from typing import Any, NamedTuple

from django.core.exceptions import SynchronousOnlyOperation
from django.db import InterfaceError, OperationalError, ProgrammingError, connections, transaction

from porch_django.db import dialects
from porch_django.db.base import Dialect
from porch_django.flags.rules import Rule
from porch_django.flags.snapshot import drafts
from porch_django.flags.snapshot.table import Table
from porch_django.support import internals


class NoTable(ProgrammingError):
    """`migrate` has yet to make the flags' table."""


class Loaded(NamedTuple):
    table: Table
    rules: dict[str, Rule]  # The table's, without any change that has yet to commit.


def flag_alias() -> str:
    from porch_django.models import flag  # noqa: PLC0415

    return flag.flag_alias()


def load_on_callers_connection(alias: str, known: Table, *, failing: bool) -> Loaded | None:
    """The flags through the caller's connection, or None if that can't be trusted to tell."""
    db = dialects.of(connections[alias])
    # Connecting to a silent host can block for minutes, and the caller can only give up on another
    # thread's attempt. So use one during an outage, and if the caller would have to connect anyway.
    if not db.single_writer and (failing or internals.connects_for_each_use(db.connection)):
        return None
    with suppress(SynchronousOnlyOperation, InterfaceError, OperationalError):
        # A transaction may see an old snapshot, and a failed query would break it. But one that
        # blocks readers is never behind, and a second connection would wait for it.
        if transaction.get_autocommit(alias) or (
            not internals.is_broken(db.connection) and db.transaction_blocks_readers()
        ):
            return _load(db, known)
    return None


def load_on_new_connection(alias: str, known: Table) -> Loaded:
    """The flags through a new connection. For a thread of `in_thread`."""
    db = dialects.of(connections[alias])
    internals.leave_pool(db.connection)  # The caller may hold the pool's last connection.
    db.read_past_table_locks()
    return _load(db, known)


def _load(db: Dialect, known: Table) -> Loaded:
    try:
        table = known.refreshed(db)
    except (OperationalError, ProgrammingError) as error:
        if db.lacks_table("wf_flags", error):
            raise NoTable("there is no table wf_flags. Run migrate.") from error
        raise
    drafts.drop_abandoned()
    if drafts.pending and db.single_writer and _may_read_uncommitted(db.connection):
        # With one writer at a time, what a draft replaced is exactly what is committed.
        return Loaded(table, drafts.undone(table.rules))
    return Loaded(table, table.rules)


def _may_read_uncommitted(connection: Any) -> bool:
    return bool(connection.is_in_memory_db() or not connection.get_autocommit())
