"""Each test pins one undocumented behaviour of Django, asgiref or asyncio that workers rely on."""

import asyncio
import sys
import threading
from contextlib import suppress

import pytest
from asgiref.sync import async_to_sync, sync_to_async
from django.db import IntegrityError, close_old_connections, connections, transaction

from porch_django.runner.execution import event_loop
from porch_django.support.internals import workers
from porch_django.support.threads import in_thread
from tests.app.models import Note


@pytest.fixture
def wrapper(transactional_db):
    """This thread's connection, new and open."""
    original = connections["default"]
    connections["default"] = wrapper = original.copy()
    wrapper.ensure_connection()
    yield wrapper
    wrapper.close()
    connections["default"] = original


def use_the_orm():
    with transaction.atomic():
        note = Note.objects.create()
        with suppress(IntegrityError), transaction.atomic():
            Note.objects.create(pk=note.pk)
        transaction.on_commit(Note.objects.count)
    list(Note.objects.iterator())
    Note.objects.all().delete()


def test_the_orms_modules_are_told_from_those_that_run_raw_sql(wrapper):
    make_cursor, from_orm = wrapper.cursor, []

    def cursor():
        from_orm.append(workers.is_orm_module(sys._getframe(1).f_globals["__name__"]))
        return make_cursor()

    wrapper.cursor = cursor
    use_the_orm()
    assert set(from_orm) == {True}
    from_orm.clear()
    list(Note.objects.raw("SELECT * FROM app_note"))
    wrapper.cursor().close()
    assert from_orm == [False, False]


def test_djangos_own_work_is_no_change_to_a_connection(wrapper):
    state = workers.WrapperState(wrapper)
    use_the_orm()
    assert not state.changed()


@pytest.mark.parametrize(
    "change",
    [
        lambda wrapper: setattr(wrapper, "tenant", "a"),
        lambda wrapper: wrapper.settings_dict.update(SCHEMA="a"),
        lambda wrapper: wrapper.execute_wrappers.append(print),
    ],
    ids=["attribute", "settings", "list"],
)
def test_any_other_change_is_seen_unless_it_was_accepted(wrapper, change):
    watching, accepting = workers.WrapperState(wrapper), workers.WrapperState(wrapper)
    with accepting.accepting_changes():
        change(wrapper)
    assert (watching.changed(), accepting.changed()) == (True, False)


def test_a_connection_can_be_kept_from_close_old_connections(wrapper):
    with workers.kept_open(wrapper):
        close_old_connections()
    assert wrapper.connection is not None
    close_old_connections()
    assert wrapper.connection is None


def test_a_connection_knows_that_it_was_closed_in_a_transaction(wrapper):
    with transaction.atomic():
        assert not workers.was_closed_in_transaction(wrapper)
        wrapper.close()
        assert workers.was_closed_in_transaction(wrapper)


async def loop_and_sync_thread():
    return asyncio.get_running_loop(), await sync_to_async(threading.current_thread)()


def test_async_to_sync_can_be_sent_to_a_running_loop():
    loop = event_loop.get().loop
    with workers.async_to_sync_on(loop):
        assert async_to_sync(loop_and_sync_thread)() == (loop, threading.current_thread())
    assert async_to_sync(loop_and_sync_thread)()[0] is not loop


def test_sync_calls_under_asyncio_run_get_a_thread_that_ends_with_the_block():
    with workers.OwnSyncThread():
        (thread,) = {asyncio.run(loop_and_sync_thread())[1] for _ in range(2)}
        assert thread.is_alive()
    assert not thread.is_alive()


def test_a_thread_can_forget_its_running_loop():
    def leave_and_forget():
        asyncio._set_running_loop(asyncio.AbstractEventLoop())
        workers.forget_running_loop()
        asyncio.get_running_loop()

    with pytest.raises(RuntimeError, match="no running event loop"):
        in_thread(leave_and_forget).result()
