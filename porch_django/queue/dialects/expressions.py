"""ORM expressions whose SQL differs by database."""

from typing import Any

from django.db.models import Func, TextField
from django.db.models.functions import Collate, Lower


class Caseless(Lower):
    """A name, to compare with lower-case ones. A collation is faster than LOWER."""

    def as_mysql(self, compiler: Any, connection: Any, **extra: Any) -> Any:
        return compiler.compile(Collate(self.get_source_expressions()[0], "utf8mb4_general_ci"))

    def as_sqlite(self, compiler: Any, connection: Any, **extra: Any) -> Any:
        return compiler.compile(Collate(self.get_source_expressions()[0], "NOCASE"))


class Undecoded(Func):
    """Bytes on SQLite, whose driver refuses a whole query over one row of invalid UTF-8."""

    template = "%(expressions)s"
    output_field = TextField()

    def as_sqlite(self, compiler: Any, connection: Any, **extra: Any) -> Any:
        return self.as_sql(compiler, connection, template="CAST(%(expressions)s AS BLOB)")
