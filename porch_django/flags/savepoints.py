"""Keeping a segment's failed query from undoing its caller's transaction."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from django.db import Error, connections

from porch_django.support import internals


class Savepoints:
    """One for each open transaction, made at its first query. Most segments make none."""

    def __init__(self) -> None:
        self._connections = [
            connection
            for connection in connections.all(initialized_only=True)
            if internals.in_transaction(connection) and not internals.is_broken(connection)
        ]
        self._ids: dict[str, str | None] = {}

    def watching(self) -> ExitStack:
        wrappers = ExitStack()
        for connection in self._connections:
            wrappers.enter_context(connection.execute_wrapper(self._before_query))
        return wrappers

    def _before_query(
        self, execute: Callable[..., Any], sql: str, params: Any, many: bool, context: Any
    ) -> Any:
        connection = context["connection"]
        if connection.alias not in self._ids:
            self._ids[connection.alias] = None  # SAVEPOINT itself comes through here.
            self._ids[connection.alias] = connection.savepoint()
        return execute(sql, params, many, context)

    def release(self) -> None:
        """Keep the work, unless the segment caught an error that spoiled a transaction."""
        if any(map(internals.is_broken, self._connections)):
            self.roll_back()
            return
        for connection in self._connections:
            if savepoint := self._ids.get(connection.alias):
                try:
                    connection.savepoint_commit(savepoint)
                except Error:
                    self._roll_back(connection)

    def roll_back(self) -> None:
        for connection in self._connections:
            self._roll_back(connection)

    def _roll_back(self, connection: Any) -> None:
        if connection.in_atomic_block:
            connection.set_rollback(False)
        if savepoint := self._ids.get(connection.alias):
            try:
                connection.savepoint_rollback(savepoint)
                connection.savepoint_commit(savepoint)
            except Error:
                # The whole transaction is gone, as after a deadlock on MySQL. The caller must know.
                internals.break_transaction(connection)
                raise
