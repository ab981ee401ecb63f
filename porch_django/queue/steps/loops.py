"""The step that goes through many items, and keeps its place among them."""

import time
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from typing import Any

from asgiref.sync import sync_to_async

from porch_django.models.step import StepType
from porch_django.queue.attempts import GiveUp, Suspension
from porch_django.queue.codec import payloads
from porch_django.queue.steps import journal as journals
from porch_django.queue.steps import sources, tasks
from porch_django.queue.steps.journal import Journal
from porch_django.queue.steps.sources import Page, Place

STORE_SECONDS = 1.0


class _Loop:
    """A loop outside a job, which stores nothing. Only `start`, `page` and `store` may query."""

    def __init__(self, name: str, items: object) -> None:
        self._name, self._place = name, Place()
        with self._refusing():
            self._source = sources.of(items)

    def _refusal(self, message: str) -> Exception:
        return ValueError(message)

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except (TypeError, ValueError) as error:
            raise self._refusal(f"The step {self._name!r} can't run: {error}") from None

    def start(self) -> bool:
        """Says whether there is anything to do."""
        return bool(self._source.start(self._place))

    def page(self) -> Page:
        return self._source.page(self._place)

    def before_item(self) -> None:
        pass

    async def abefore_item(self) -> None:
        pass

    def after_item(self, mark: Any) -> bool:
        """Says whether it is time to store."""
        self._place = Place(self._place.passed + 1, mark)
        return False

    def store(self, done: bool = False) -> None:
        pass


class _StoredLoop(_Loop):
    def __init__(self, name: str, items: object, journal: Journal) -> None:
        super().__init__(name, items)
        self._journal = journal

    def _refusal(self, message: str) -> Exception:
        return GiveUp(message)

    def start(self) -> bool:
        self._entry = self._journal.reach(self._name, StepType.EACH)
        if self._entry.done:
            return False
        self._place = self._stored = Place(*self._entry.decoded() or ())
        with self._refusing():
            self._total = self._place.passed + self._source.start(self._place)
        self._store_at = time.monotonic() + STORE_SECONDS
        self._journal.at_end.append(self.store)
        return True

    def before_item(self) -> None:
        self._report()
        self._journal.checkpoint()

    async def abefore_item(self) -> None:
        try:
            self.before_item()
        except Suspension:
            await tasks.leave(self._journal)

    def after_item(self, mark: Any) -> bool:
        super().after_item(mark)
        self._report()
        return time.monotonic() >= self._store_at

    def _report(self) -> None:
        self._journal.attempt.progress = self._place.passed, max(self._total, self._place.passed)

    def store(self, done: bool = False) -> None:
        if self._entry.done or (self._place == self._stored and not done):
            return
        journals.check_no_transaction(self._name)
        with self._refusing():
            value = payloads.encode_value([*self._place], subject="a primary key")
        self._journal.store(self._entry, value, done=done)
        self._stored, self._store_at = self._place, time.monotonic() + STORE_SECONDS


def _loop(name: str, items: object) -> _Loop:
    journal = journals.current()
    return _StoredLoop(name, items, journal) if journal else _Loop(name, items)


class _OneByOne:
    """`list`, `sorted` and `[*...]` ask for a length before they read, and `for` never does."""

    def __init__(self, name: str, items: Iterator[Any]) -> None:
        self._name, self._items = name, items

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        return next(self._items)

    def __length_hint__(self) -> int:
        # Not a TypeError, which Python takes to mean that there is no hint.
        raise (GiveUp if journals.current() else ValueError)(
            f"The step {self._name!r} can't be read all at once, as by list() or sorted(): its "
            "items would count as done before they are, and a retry would skip them. Do the work "
            "inside `for item in steps.each(...)`. To sort a list, sort it before you pass it."
        )


def each(name: str, items: object) -> Iterator[Any]:
    return _OneByOne(name, _each(name, items))


def _each(name: str, items: object) -> Iterator[Any]:
    loop = _loop(name, items)
    if not loop.start():
        return
    while page := loop.page():
        for item, mark in page:
            loop.before_item()
            yield item
            if loop.after_item(mark):
                loop.store()
    loop.store(done=True)


async def aeach(name: str, items: object) -> AsyncIterator[Any]:
    loop = _loop(name, items)
    if not await tasks.beside_others(sync_to_async(loop.start)()):
        return
    while page := await sync_to_async(loop.page)():
        for item, mark in page:
            await loop.abefore_item()
            yield item
            if loop.after_item(mark):
                await sync_to_async(loop.store)()
    await sync_to_async(loop.store)(done=True)
