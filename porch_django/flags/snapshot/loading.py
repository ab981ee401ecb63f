"""Reading the committed flags without disturbing the caller's transaction or event loop."""

from contextlib import suppress

from django.core.exceptions import SynchronousOnlyOperation
from django.db import InterfaceError, OperationalError, ProgrammingError, connections, transaction

from porch_django.db import dialects
from porch_django.db.base import Dialect
from porch_django.flags.snapshot import drafts
from porch_django.support import internals
from porch_django.values.flag_state import FlagState


class NoTable(ProgrammingError):
    """`migrate` has yet to make the flags' table."""


def flag_alias() -> str:
    from porch_django.models import flag  # noqa: PLC0415

    return flag.flag_alias()


def load_on_callers_connection(alias: str, *, failing: bool) -> dict[str, FlagState] | None:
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
            return _load(db)
    return None


def load_on_new_connection(alias: str) -> dict[str, FlagState]:
    """The flags through a new connection. For a thread of `in_thread`."""
    db = dialects.of(connections[alias])
    internals.leave_pool(db.connection)  # The caller may hold the pool's last connection.
    db.read_past_table_locks()
    return _load(db)


def _load(db: Dialect) -> dict[str, FlagState]:
    from porch_django.models.flag import Flag, FlagQuerySet  # noqa: PLC0415

    try:
        states = FlagQuerySet(Flag, using=db.alias).states()
    except (OperationalError, ProgrammingError) as error:
        if db.lacks_table(Flag._meta.db_table, error):
            raise NoTable(f"there is no table {Flag._meta.db_table}. Run migrate.") from error
        raise
    if db.single_writer:
        # With one writer at a time, what a draft replaced is exactly what is committed.
        drafts.undo(states)
    return states
