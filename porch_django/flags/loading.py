"""Reading the committed flags without disturbing the caller's transaction or event loop."""

from django.core.exceptions import SynchronousOnlyOperation
from django.db import InterfaceError, OperationalError, ProgrammingError, connections, transaction
from django.db.backends.base.base import BaseDatabaseWrapper

from porch_django import internals
from porch_django.flags import drafts
from porch_django.models.flag import Flag, FlagQuerySet
from porch_django.models.flag_state import FlagState


class NoTable(ProgrammingError):
    """`migrate` has yet to make the flags' table."""


def load_here(alias: str, *, failing: bool) -> dict[str, FlagState] | None:
    """The flags through the caller's connection, or None if that can't be trusted to tell."""
    connection = connections[alias]
    # A host that has gone silent holds up a connect for minutes, and a reader can't walk away
    # from its own. So another thread connects during an outage, and where that costs little more.
    if connection.vendor != "sqlite" and (failing or internals.connects_for_each_use(connection)):
        return None
    try:
        # A transaction may see an old snapshot, and a failed query would break it.
        if transaction.get_autocommit(alias) or _shuts_others_out(alias):
            return _load(alias)
    except (SynchronousOnlyOperation, InterfaceError, OperationalError):
        pass
    return None


def _shuts_others_out(alias: str) -> bool:
    """Without WAL, an SQLite transaction is never behind, and may block a second connection."""
    connection = connections[alias]
    if connection.vendor != "sqlite" or internals.is_broken(connection):
        return False
    with connection.cursor() as cursor:
        cursor.execute("PRAGMA journal_mode")
        return bool(cursor.fetchone()[0] != "wal")


def load_apart(alias: str) -> dict[str, FlagState]:
    """The flags through a new connection. For a thread of `in_thread`."""
    connection = connections[alias]
    internals.leave_pool(connection)  # The caller may hold the pool's last connection.
    if connection.vendor == "sqlite":
        # Only matters to the in-memory database of tests, where a written table is locked.
        with connection.cursor() as cursor:
            cursor.execute("PRAGMA read_uncommitted = 1")
    return _load(alias)


def _load(alias: str) -> dict[str, FlagState]:
    try:
        states = FlagQuerySet(Flag, using=alias).states()
    except (OperationalError, ProgrammingError) as error:
        if _lacks_table(connections[alias], error):
            raise NoTable(f"there is no table {Flag._meta.db_table}. Run migrate.") from error
        raise
    if connections[alias].vendor == "sqlite":
        # With one writer at a time, what a draft replaced is exactly what is committed.
        drafts.undo(states)
    return states


def _lacks_table(connection: BaseDatabaseWrapper, error: Exception) -> bool:
    # Only SQLite calls this operational. After a lock or an outage, asking would be a second wait.
    if isinstance(error, OperationalError):
        return "no such table" in str(error)
    return Flag._meta.db_table not in connection.introspection.table_names(include_views=True)
