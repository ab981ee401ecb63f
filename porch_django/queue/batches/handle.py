"""`Batch`, as an app's code sees it. It can be imported before Django is set up."""

import re
from collections.abc import AsyncIterable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from uuid import UUID

from asgiref.sync import async_to_sync, sync_to_async
from django.views.decorators.debug import sensitive_variables

from porch_django.db import dialects
from porch_django.queue.batches.status import BatchStatus
from porch_django.queue.lifecycle.enqueue import PreparedJob

AnyJobs = Iterable[PreparedJob] | AsyncIterable[PreparedJob]

_JOBS_PER_HOP = 500


@dataclass(frozen=True, slots=True)
class Batch:
    """Names a batch. Get one from `create`, `get` or `current().batch`."""

    id: str

    @staticmethod
    @sensitive_variables()
    def create(
        name: str,
        jobs: Iterable[PreparedJob],
        *,
        on_success: PreparedJob | None = None,
        on_failure: PreparedJob | None = None,
    ) -> "Batch":
        """Write a batch and its members, all or none, inside the caller's transaction."""
        from porch_django.queue.batches import members  # noqa: PLC0415

        return Batch(members.create(name, jobs, on_success=on_success, on_failure=on_failure))

    @staticmethod
    def get(batch_id: str | UUID | None) -> "Batch | None":
        """None if it is unknown or was pruned."""
        from porch_django.queue.batches import counts  # noqa: PLC0415

        if not isinstance(batch_id, str | UUID | None):
            raise TypeError(f"Batch.get takes a batch's id, which is text, not {batch_id!r}.")
        token = str(batch_id).strip().lower().replace("-", "")  # A UUIDField adds dashes.
        known = re.fullmatch("[0-9a-f]{32}", token) and counts.exists(dialects.current(), token)
        return Batch(token) if known else None

    @sensitive_variables()
    def add(self, jobs: Iterable[PreparedJob]) -> int:
        """Add members, all or none, and return how many."""
        from porch_django.queue.batches import members  # noqa: PLC0415

        return members.add(self.id, jobs)

    def status(self) -> BatchStatus:
        from porch_django.queue.batches import counts  # noqa: PLC0415

        if status := counts.statuses(dialects.current(), [self.id]).get(self.id):
            return status
        raise ValueError(f"There is no batch {self.id}. It was pruned, or never committed.")

    def retry(self) -> int:
        """Give the failed members a fresh start, and return how many."""
        from porch_django.queue.batches import members  # noqa: PLC0415

        return members.retry_failed(self.id)

    def discard(self) -> bool:
        """Discard every member, and enqueue no callback. False if there was nothing to stop."""
        from porch_django.queue.batches import members  # noqa: PLC0415

        return members.discard(self.id)

    @staticmethod
    async def acreate(
        name: str,
        jobs: AnyJobs,
        *,
        on_success: PreparedJob | None = None,
        on_failure: PreparedJob | None = None,
    ) -> "Batch":
        create = sync_to_async(Batch.create)
        return await create(name, for_thread(jobs), on_success=on_success, on_failure=on_failure)

    @staticmethod
    async def aget(batch_id: str | UUID | None) -> "Batch | None":
        return await sync_to_async(Batch.get)(batch_id)

    async def aadd(self, jobs: AnyJobs) -> int:
        return await sync_to_async(self.add)(for_thread(jobs))

    async def astatus(self) -> BatchStatus:
        return await sync_to_async(self.status)()

    async def aretry(self) -> int:
        return await sync_to_async(self.retry)()

    async def adiscard(self) -> bool:
        return await sync_to_async(self.discard)()


def for_thread(jobs: AnyJobs) -> Iterable[PreparedJob]:
    """The jobs, in a form that a function under `sync_to_async` can read."""
    return _read_on_loop(jobs) if isinstance(jobs, AsyncIterable) else jobs


def _read_on_loop(jobs: AsyncIterable[PreparedJob]) -> Iterator[PreparedJob]:
    source = aiter(jobs)

    async def take() -> list[PreparedJob]:
        some: list[PreparedJob] = []
        with suppress(StopAsyncIteration):
            while len(some) < _JOBS_PER_HOP:
                some.append(await anext(source))
        return some

    while some := async_to_sync(take)():
        yield from some
