"""ORM expressions whose SQL differs by database."""

from collections.abc import Collection
from typing import Any

from django.db.models import F, Func, Q, TextField
from django.db.models.expressions import RawSQL
from django.db.models.functions import Collate, Lower
from django.db.models.lookups import Contains, In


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


class _AsciiLower(Lower):
    """Lowers ASCII's letters at least. PostgreSQL takes several times as long over any others."""

    def as_postgresql(self, compiler: Any, connection: Any, **extra: Any) -> Any:
        return self.as_sql(compiler, connection, template='LOWER(%(expressions)s COLLATE "C")')

    def as_sqlite(self, compiler: Any, connection: Any, **extra: Any) -> Any:
        return compiler.compile(self.get_source_expressions()[0])  # Its LIKE ignores their case.


def has_text(column: Any, text: str) -> Contains:
    """Whatever the case of the text's ASCII letters."""
    lowered = text.encode().lower().decode()
    return Contains(_AsciiLower(F(column) if isinstance(column, str) else column), lowered)


def id_in(ids: Collection[int]) -> Q:
    """Like `pk__in`, for more ids than a database takes as parameters."""
    return Q(pk__in=RawSQL(",".join(map(int.__repr__, ids)), ()) if ids else [])


class Undecoded(Func):
    """Bytes on SQLite, whose driver refuses a whole query over one row of invalid UTF-8."""

    template = "%(expressions)s"
    output_field = TextField()

    def as_sqlite(self, compiler: Any, connection: Any, **extra: Any) -> Any:
        return self.as_sql(compiler, connection, template="CAST(%(expressions)s AS BLOB)")
