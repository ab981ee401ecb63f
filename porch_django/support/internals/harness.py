"""The private parts of Django's test runner, and of `flush`."""

import sys
from collections.abc import Callable
from typing import Any


def is_testing() -> bool:
    """Whether a test runner has called `setup_test_environment`."""
    utils = sys.modules.get("django.test.utils")
    return hasattr(getattr(utils, "_TestState", None), "saved_data")


def watch_test_database(
    connection: Any, before_copy: Callable[[], object], before_drop: Callable[[str], object]
) -> None:
    """Call back before a test runner clones the database, and before it drops one by name."""
    creation = connection.creation

    def clone(*args: Any, **kwargs: Any) -> None:
        before_copy()
        type(creation)._clone_test_db(creation, *args, **kwargs)

    def destroy(name: str, *args: Any, **kwargs: Any) -> None:
        before_drop(name)
        type(creation)._destroy_test_db(creation, name, *args, **kwargs)

    creation._clone_test_db, creation._destroy_test_db = clone, destroy


def after_flush(connection: Any, callback: Callable[[], object]) -> None:
    """Call back whenever `flush` empties the tables. Between some tests it sends no signal."""
    operations = connection.ops

    def execute_sql_flush(statements: list[str]) -> None:
        type(operations).execute_sql_flush(operations, statements)
        callback()

    operations.execute_sql_flush = execute_sql_flush
