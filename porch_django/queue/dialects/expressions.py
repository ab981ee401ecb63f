"""ORM expressions whose SQL differs by database."""

from collections.abc import Collection
from typing import Any

from django.db.models import BooleanField, F, Func, Q, TextField
from django.db.models.functions import Collate, Lower
from django.db.models.lookups import In


class _Caseless(Lower):
    """A name, to compare with lower-case ones. A collation is faster than LOWER."""

    def as_mysql(self, compiler: Any, connection: Any, **extra: Any) -> Any:
        return compiler.compile(Collate(self.get_source_expressions()[0], "utf8mb4_general_ci"))

    def as_sqlite(self, compiler: Any, connection: Any, **extra: Any) -> Any:
        return compiler.compile(Collate(self.get_source_expressions()[0], "NOCASE"))


def any_case(column: str, names: Collection[str]) -> Q:
    """Rows whose column holds one of the names, whatever the case."""
    # MySQL's collation ignores accents too, and would take "máil" for "mail".
    folded = _Caseless if all(name.isascii() for name in names) else Lower
    return Q(In(folded(column), sorted({name.lower() for name in names})))


class IdIn(Func):
    """Like `pk__in`, for more ids than a database takes as parameters."""

    template = "%(expressions)s IN (%(ids)s)"
    output_field = BooleanField()

    def __init__(self, ids: Collection[int]) -> None:
        super().__init__(F("pk"), ids=",".join(map(int.__repr__, ids)) or "NULL")


class Undecoded(Func):
    """Bytes on SQLite, whose driver refuses a whole query over one row of invalid UTF-8."""

    template = "%(expressions)s"
    output_field = TextField()

    def as_sqlite(self, compiler: Any, connection: Any, **extra: Any) -> Any:
        return self.as_sql(compiler, connection, template="CAST(%(expressions)s AS BLOB)")
