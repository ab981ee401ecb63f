"""Steps that an async handler runs side by side, as with `gather` or a `TaskGroup`."""

import asyncio
from collections.abc import Awaitable
from typing import NoReturn, TypeVar

from porch_django.queue.attempts import Suspension
from porch_django.queue.steps import journal as journals
from porch_django.queue.steps.journal import Journal

T = TypeVar("T")


async def beside_others(step: Awaitable[T]) -> T:
    if (journal := journals.current()) is None:
        return await step
    journal.under_way.add(ended := asyncio.get_running_loop().create_future())
    try:
        return await step
    except Suspension:
        pass
    finally:
        journal.under_way.remove(ended)
        ended.set_result(None)
    return await leave(journal)


async def leave(journal: Journal) -> NoReturn:
    """End a suspended run once no step is under way. One that was cut short would be repeated."""
    while journal.under_way:
        await asyncio.wait(journal.under_way)
    journal.leave()
