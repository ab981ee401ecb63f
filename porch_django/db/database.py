"""What differs between databases in connections, transactions and clocks, for any table."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, TypeVar

from django.db import OperationalError, transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models import Model, QuerySet

from porch_django.support import clock

M = TypeVar("M", bound=Model)
T = TypeVar("T")
Row = tuple[Any, ...]
# Escaped and in UTF-8, this much text still fits the 16 MiB that MariaDB takes by default.
_MAX_CHARACTERS = 2**20
_EXPLICIT_COMMIT = re.compile(r"(^|;|\*/)\s*(commit\b|end\s*(;|\Z))", re.IGNORECASE | re.MULTILINE)


class Sql(str):
    """Given to `update` as a value, it goes into the statement as SQL and not as a parameter."""


def chunked_by_size(items: Iterable[T], size: Callable[[T], int]) -> Iterator[list[T]]:
    """As many as one statement should carry. An item that is larger than that goes alone."""
    chunk, total = list[T](), 0
    for item in items:
        total += (its := size(item))
        if chunk and total > _MAX_CHARACTERS:
            yield chunk
            chunk, total = [], its
        chunk.append(item)
    if chunk:
        yield chunk


def _characters(row: Model) -> int:
    return sum(len(value) if isinstance(value, str) else 20 for value in vars(row).values())


class Database(ABC):
    """One connection. `Dialect` adds the statements on jobs."""

    single_writer = False
    notifies = False  # Whether the server can pass a poke on to other hosts.
    now_sql: str  # Milliseconds since the epoch.

    def __init__(self, connection: BaseDatabaseWrapper) -> None:
        self.connection = connection
        self.alias = connection.alias

    # Connections

    def control_options(self, options: dict[str, Any]) -> dict[str, Any]:
        """`OPTIONS` for a control connection: a runner's own, on which no handler runs."""
        return options

    def prepare_control(self) -> None:  # noqa: B027 (optional)
        """Set up such a connection once it is open."""

    @abstractmethod
    def is_idle(self) -> bool:
        """Open and in no transaction, as far as the driver knows. It asks the server nothing."""

    @abstractmethod
    def has_uncommitted_writes(self) -> bool:
        """Whether closing the connection may undo something. Django need not know of it."""

    def may_commit(self, sql: str) -> bool:
        """Whether the statement could end the open transaction behind Django's back."""
        return bool(_EXPLICIT_COMMIT.search(sql))

    @abstractmethod
    def is_busy(self, error: BaseException) -> bool:
        """Whether the statement only lost a contest for a lock, and can be tried again."""

    @staticmethod
    def is_disconnect(error: BaseException) -> bool:
        """Whether an `OperationalError` is this database's word for a lost connection."""
        return False

    def data_version(self) -> object:
        """With a single writer: a value that changes when another connection commits."""
        return None

    def lacks_table(self, table: str, error: Exception) -> bool:
        """Whether a failed statement failed for want of this table."""
        # After a lock timeout or an outage, asking would be a second wait.
        if isinstance(error, OperationalError):
            return False
        return table not in self.connection.introspection.table_names(include_views=True)

    def transaction_blocks_readers(self) -> bool:
        """Whether this connection's open transaction may keep another from reading."""
        return False

    def read_past_table_locks(self) -> None:  # noqa: B027 (optional)
        """Let this connection read a table that another has written to and not committed."""

    @contextmanager
    def writing(self, table: str = "wf_jobs", *, impatient: bool = False) -> Iterator[None]:
        """A transaction that will write. An impatient one soon gives up waiting for a row."""
        with transaction.atomic(self.alias):
            self.begin_writing(table, impatient)
            yield

    def is_write_locked(self, patience_ms: int) -> bool:
        """Whether another transaction keeps every write out for this long."""
        return False

    def writing_on_latest(self) -> AbstractContextManager[None]:
        """An impatient transaction whose reads see all that committed before its first lock."""
        return self.writing(impatient=True)

    def begin_writing(self, table: str, impatient: bool) -> None:  # noqa: B027 (optional)
        pass

    # Building blocks

    def rows(self, sql: str, params: Sequence[Any] | None = None) -> Sequence[Row]:
        with self.connection.cursor() as cursor:
            cursor.execute(sql, params)
            rows: Sequence[Row] = cursor.fetchall()
            return rows

    def run(self, sql: str, params: Sequence[Any] | None = None) -> int:
        with self.connection.cursor() as cursor:
            cursor.execute(sql, params)
            return int(cursor.rowcount)

    def clock(self, plus_ms: int = 0) -> Sql:
        shift = f" + {clock.shift_ms:d}" if clock.shift_ms else ""
        return Sql(f"({self.now_sql}{shift} + {plus_ms:d})")

    def now(self) -> int:
        return int(self.rows(f"SELECT {self.clock()}")[0][0])

    def upsert(
        self, model: type[M], rows: Sequence[M], key: str | list[str], changed: Sequence[str]
    ) -> None:
        """Insert rows or update those whose `key` exists. Either way they end up locked."""
        names_key = self.connection.features.supports_update_conflicts_with_target
        fields = [key] if isinstance(key, str) else key
        for chunk in chunked_by_size(rows, _characters):
            QuerySet[M](model, using=self.alias).bulk_create(
                chunk,
                update_conflicts=True,
                update_fields=changed,
                unique_fields=fields if names_key else None,
            )

    # Pokes between hosts, where the server `notifies`

    def notify(self, channel: str, text: str) -> None:
        raise NotImplementedError

    def listen(self, channel: str) -> int | None:
        """Returns a descriptor to wait on, or None if this connection can't listen."""
        raise NotImplementedError

    def notifications(self) -> set[str]:
        raise NotImplementedError
