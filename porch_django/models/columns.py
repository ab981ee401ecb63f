"""Column and index types whose DDL differs by database. Migrations import these names."""

from typing import TYPE_CHECKING, Any

from django.db import models
from django.db.backends.base.base import BaseDatabaseWrapper

from porch_django.db import dialects
from porch_django.support import clock


class NowMs(models.Func):
    """The database's clock, in milliseconds since the epoch."""

    output_field = models.BigIntegerField()
    allowed_default = True

    def as_sql(self, compiler: Any, connection: Any, *args: Any, **kwargs: Any) -> Any:
        db = dialects.of(connection)
        return db.clock() if clock.shift_ms else db.now_sql, ()


if TYPE_CHECKING:
    _CharField = models.CharField[Any, Any]
else:
    _CharField = models.CharField


class NameField(_CharField):
    """Text compared byte by byte: the same on every database, and the fastest in an index."""

    def db_parameters(self, connection: BaseDatabaseWrapper) -> Any:
        collation = {"postgresql": "C", "mysql": "utf8mb4_bin"}.get(connection.vendor)
        return {**super().db_parameters(connection), "collation": collation}


class StoredAs(models.Func):
    """Whether the columns hold this type. Only SQLite lets a plain INSERT store another."""

    output_field = models.BooleanField()

    def __init__(self, storage_class: str, *columns: str) -> None:
        super().__init__(*columns)
        self._storage_class = storage_class

    def as_sql(self, compiler: Any, connection: Any, *args: Any, **kwargs: Any) -> Any:
        if connection.vendor != "sqlite":
            return "(1 = 1)", ()
        test = f") = '{self._storage_class}'"
        template, joiner = f"(typeof(%(expressions)s{test})", f"{test} AND typeof("
        return super().as_sql(compiler, connection, template=template, arg_joiner=joiner)


class SparseIndex(models.Index):
    """Leaves out rows where the column is NULL, on databases that can, so those pay nothing."""

    def create_sql(self, model: Any, schema_editor: Any, using: str = "", **kwargs: Any) -> Any:
        condition = None
        if schema_editor.connection.features.supports_partial_indexes:
            condition = models.Q((f"{self.fields[0]}__isnull", False))
        index = models.Index(fields=self.fields, name=self.name, condition=condition)
        return index.create_sql(model, schema_editor, using, **kwargs)
