"""Steps that call a function once, and keep what it returned."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from asgiref.sync import iscoroutinefunction, sync_to_async
from django.utils.encoding import force_str

from porch_django.db import dialects
from porch_django.db.base import Dialect
from porch_django.models.step import StepType
from porch_django.queue.attempts import GiveUp
from porch_django.queue.codec import payloads
from porch_django.queue.definitions.parameters import return_hint
from porch_django.queue.steps import journal as journals
from porch_django.queue.steps.journal import Entry, Journal
from porch_django.support.internals.workers import kept_open

Call = partial[Any]


def run(name: str, call: Call) -> Any:
    if (journal := journals.current()) is None:
        return call()
    if not (entry := journal.reach(name, StepType.CALL)).done:
        with journal.inside(entry):
            value = call()
        _keep(journal, entry, call, value)
    return _kept(entry, call)


def atomic(name: str, call: Call) -> Any:
    db = dialects.current()
    if (journal := journals.current()) is None:
        with db.writing():
            return call()
    if not (entry := journal.reach(name, StepType.CALL)).done:
        with transaction_of(journal, entry):
            # The store comes last, so that a runner frozen in the call stops no takeover.
            _keep(journal, entry, call, call())
    return _kept(entry, call)


async def arun(name: str, call: Call) -> Any:
    if (journal := journals.current()) is None:
        return await _awaited(call)
    if not (entry := await sync_to_async(journal.reach)(name, StepType.CALL)).done:
        with journal.inside(entry):
            value = await _awaited(call)
        await sync_to_async(_keep)(journal, entry, call, value)
    return _kept(entry, call)


async def _awaited(call: Call) -> Any:
    value = call() if iscoroutinefunction(call.func) else await sync_to_async(call)()
    return await value if inspect.isawaitable(value) else value


@contextmanager
def transaction_of(journal: Journal, entry: Entry) -> Iterator[None]:
    """For the app's code and the step's store, which must commit together."""
    db = dialects.current()
    refuse = db.connection.execute_wrapper(partial(_refuse_commit, db, entry))
    with journal.inside(entry), journal.transaction(), kept_open(db.connection), refuse:
        yield


def _refuse_commit(
    db: Dialect, entry: Entry, execute: Callable[..., Any], sql: Any, *rest: Any
) -> Any:
    if db.may_commit(force_str(sql, errors="replace")):
        raise GiveUp(
            f"A statement in the step {entry.name!r} could commit its transaction early, as COMMIT "
            "does, and on MySQL a procedure, TRUNCATE or a change to a table's definition. Move "
            "it to steps.run()."
        )
    return execute(sql, *rest)


def _keep(journal: Journal, entry: Entry, call: Call, value: Any) -> None:
    if inspect.iscoroutine(value):
        value.close()
        raise GiveUp(
            f"The step {entry.name!r} returned a coroutine and ran none of it. Use "
            "`await steps.arun()` for an async function."
        )
    try:
        text = payloads.encode_value(value, return_hint(call.func), _subject(entry))
    except (TypeError, ValueError) as error:
        raise GiveUp(str(error)) from None  # Another attempt would only repeat the work.
    journal.store(entry, text, done=True)


def _kept(entry: Entry, call: Call) -> Any:
    return payloads.restore(entry.decoded(), return_hint(call.func), _subject(entry))


def _subject(entry: Entry) -> str:
    return f"The value of the step {entry.name!r}"
