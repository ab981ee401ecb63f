"""Every use of a name that Django does not document. Tests fail if one of them changes."""

from typing import Any


def has_receivers(signal: Any) -> bool:
    """Far cheaper than sending to nobody."""
    return bool(signal.receivers)


def had_errors(connection: Any) -> bool:
    """Whether an error since the last call may have broken the connection."""
    errors, connection.errors_occurred = connection.errors_occurred, False
    return bool(errors)


def left_managed_state(connection: Any) -> bool:
    """Whether an `atomic()` block is open or autocommit is off. It never connects to find out."""
    return bool(
        connection.in_atomic_block
        or (
            connection.connection
            and connection.autocommit != connection.settings_dict["AUTOCOMMIT"]
        )
    )


def forget_queries(connection: Any) -> None:
    """With DEBUG on, Django keeps the text of each statement until a request starts."""
    connection.queries_log.clear()


def close_pool(connection: Any) -> None:
    if connection.settings_dict["OPTIONS"].get("pool"):
        connection.close_pool()


def is_in_memory(sqlite_connection: Any) -> bool:
    return bool(sqlite_connection.is_in_memory_db())
