"""How a task stands, in Celery's states."""

import math
import time
from typing import Any

from porch_django.celery import exceptions, refusals

__getattr__ = refusals.missing_import

_READY = ("SUCCESS", "FAILURE", "REVOKED")


class AsyncResult(refusals.Refusing):
    ignored = False
    sent_in_transaction = False

    def __init__(self, id: Any, *, app: object = None) -> None:
        if id is None:
            raise ValueError("AsyncResult needs a task's id, not None.")
        self.id = self.task_id = id
        self._ending: tuple[str, Any] | None = None

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.id}>"

    def __str__(self) -> str:
        return str(self.id)

    def __eq__(self, other: object) -> bool:
        return bool(self.id == (other.id if isinstance(other, AsyncResult) else other))

    def __hash__(self) -> int:
        return hash(self.id)

    def _read(self) -> tuple[str, Any]:
        if self._ending:
            return self._ending
        from porch_django.celery import rows  # noqa: PLC0415

        found = rows.state_of(self.id)
        if found[0] in _READY:
            self._ending = found
        return found

    @property
    def state(self) -> str:
        return self._read()[0]

    @property
    def result(self) -> Any:
        """The return value, the exception, or what `update_state` gave as `meta`."""
        return self._read()[1]

    status, info = state, result

    def ready(self) -> bool:
        return self.state in _READY

    def successful(self) -> bool:
        return self.state == "SUCCESS"

    def failed(self) -> bool:
        return self.state == "FAILURE"

    def get(
        self,
        timeout: float | None = None,
        propagate: bool = True,
        interval: float = 0.5,
        *,
        disable_sync_subtasks: bool = True,
        **others: Any,
    ) -> Any:
        refusals.check_options("option of get()", others)
        if self.ignored:
            return None
        deadline, pause = time.monotonic() + (timeout or math.inf), 0.01
        while not self.ready():
            from porch_django.celery import rows  # noqa: PLC0415

            rows.check_may_wait(self.sent_in_transaction, in_a_job=not disable_sync_subtasks)
            if (left := deadline - time.monotonic()) <= 0:
                raise exceptions.TimeoutError("The operation timed out.")
            time.sleep(min(pause, interval, left))
            pause = min(pause * 2, interval)
        if propagate and not self.successful():
            raise self.result
        return self.result

    def revoke(self, *, terminate: bool = False, signal: object = None, **options: Any) -> None:
        from porch_django.celery import rows  # noqa: PLC0415

        refusals.check_options("option of revoke()", [name for name in options if options[name]])
        if not self.ready():
            rows.revoke(self.id, terminate)


class EagerResult(AsyncResult):
    """Of a task that ran in its caller, and so has no row."""

    def __init__(self, id: Any, ret_value: Any, state: str) -> None:
        super().__init__(id)
        self._ending = state, ret_value

    def revoke(self, **options: Any) -> None:
        self._ending = "REVOKED", exceptions.TaskRevokedError("revoked")
