"""What `result()` gives back."""

from dataclasses import dataclass
from typing import Any, Literal

from porch_django.queue.failures import Failure


class NotStored(ValueError):
    """The job succeeded, but what it returned can't be given back."""


@dataclass(frozen=True, slots=True)
class Result:
    status: Literal["waiting", "running", "succeeded", "failed", "discarded"]
    _value: Any = None
    errors: tuple[Failure, ...] = ()
    note: str | None = None  # Why a return value could not be stored, or the job was discarded.
    progress: tuple[int, int | None] | None = None  # Done and total, while it runs.

    @property
    def value(self) -> Any:
        """What the handler returned, or None while it has not succeeded."""
        if self.status == "succeeded" and self.note:
            raise NotStored(self.note)
        return self._value
