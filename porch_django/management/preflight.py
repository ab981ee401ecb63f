from itertools import chain

from django.core.management.base import CommandError
from django.db import OperationalError, connections

from porch_django.db import dialects
from porch_django.db.mysql import MySQL
from porch_django.management import terminal
from porch_django.support.internals import management


def require_tables(*, wait_for_database: bool = False) -> None:
    """Refuse in one line, before a missing table or an unusable server can cause a traceback."""
    connection = connections[dialects.alias()]
    try:
        if isinstance(db := dialects.of(connection), MySQL):
            for unfit in chain(db.driver_errors(), db.server_errors()):
                raise CommandError(f"{unfit.msg} {unfit.hint}")
        unapplied = management.lacks_migrations(connection, "porch")
    except OperationalError as error:
        if wait_for_database:
            return
        raise CommandError(f"The database doesn't answer: {terminal.one_line(error)}") from None
    if unapplied:
        where = "" if connection.alias == "default" else f" --database {connection.alias}"
        raise CommandError(f"porch's tables are not up to date. Run: manage.py migrate{where}")
