"""A handler does in a runner what it does when it is called directly."""

import asyncio
import sys
import time
import weakref
from functools import partial

import django
import pytest
from asgiref.sync import sync_to_async
from django.core import mail
from django.core.cache import caches
from django.urls import reverse

from porch_django.jobs import GiveUp, Snooze, job, result
from porch_django.models import Job
from porch_django.testing import drain
from tests.app.models import Note
from tests.runner.helpers import last_error, settled
from tests.task_backend import samples
from tests.task_backend.api import TASKS
from tests.waiting import wait_for


class Large:
    pass


@pytest.mark.usefixtures("no_collections")
@pytest.mark.parametrize("home", ["thread", "atomic", "loop", "async_jobs", "drain"])
@pytest.mark.parametrize("error", [OSError, lambda: Snooze(600)], ids=["fails", "snoozes"])
def test_a_failed_attempts_variables_are_freed_as_it_ends(start_runner, monkeypatch, home, error):
    # pytest would keep the records, and no one may clear a coroutine's frame.
    monkeypatch.setattr("logging.Logger.callHandlers", lambda logger, record: None)
    held = []

    def hold(password):
        large = Large()
        held.append(weakref.ref(large))
        try:
            raise error()
        except Exception as caught:
            last = caught  # A cycle: the frame holds the error, whose traceback holds the frame.
        raise last

    async def ahold(password):
        large = Large()
        held.append(weakref.ref(large))
        hold(password)

    function = ahold if home in ("loop", "async_jobs") else hold
    job("hold", atomic=home == "atomic", backoff=600)(function).enqueue("hunter2")
    if home == "drain":
        drain(raise_errors=False)
    else:
        start_runner(async_jobs=5 if home == "async_jobs" else None)
    wait_for(Job.objects.filter(not_before__gt=0).exists)
    wait_for(lambda: not any(ref() for ref in held), 5, "the variables to be freed")


@pytest.mark.usefixtures("no_collections")
def test_a_retry_does_not_meet_its_own_lock(start_runner, tmp_path):
    fcntl = pytest.importorskip("fcntl")

    @job("lock", backoff=0, max_attempts=3)
    def lock():
        file = (tmp_path / "lock").open("w")
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        raise KeyError("under the lock")

    lock.enqueue()
    start_runner()
    last_error()
    assert "BlockingIOError" not in Job.objects.get().errors


@pytest.mark.parametrize("atomic", [False, True])
def test_a_loop_left_running_on_the_thread_harms_no_later_job(start_runner, atomic):
    @job("browse", max_attempts=1, atomic=atomic)
    def browse():
        asyncio._set_running_loop(asyncio.AbstractEventLoop())  # As Playwright's sync API does.
        raise KeyError("no such button")

    browse.enqueue()
    job("write", max_attempts=1)(lambda: Note.objects.create()).enqueue()
    start_runner(threads=1)
    settled()
    assert (Note.objects.count(), last_error()) == (1, "KeyError: 'no such button'")


@pytest.mark.parametrize("async_jobs", [None, 1])
@pytest.mark.parametrize("thread_sensitive", [True, False])
def test_nor_does_a_loop_left_by_an_async_jobs_sync_call(
    start_runner, async_jobs, thread_sensitive
):
    in_a_thread = partial(sync_to_async, thread_sensitive=thread_sensitive)

    @job("browse", max_attempts=1)
    async def browse():
        await in_a_thread(asyncio._set_running_loop)(asyncio.AbstractEventLoop())

    @job("write", max_attempts=1)
    async def write():
        await in_a_thread(Note.objects.create)()

    browse.enqueue()
    write.enqueue_many([{}] * 10)
    start_runner(threads=1, async_jobs=async_jobs)
    settled()
    assert (Note.objects.count(), Job.objects.count()) == (10, 0)


@pytest.mark.parametrize("async_jobs", [None, 1])
def test_jobs_reuse_cache_backends_and_so_their_connections(start_runner, async_jobs):
    backends = []

    async def awaited():
        backends.append(caches["default"])

    function = awaited if async_jobs else lambda: backends.append(caches["default"])
    job("cached")(function).enqueue_many([{}] * 30)
    start_runner(threads=2, async_jobs=async_jobs)
    settled()
    assert len(backends) == 30
    assert len(set(backends)) <= 2


def oversleep():
    time.sleep(0.06)


async def block():
    oversleep()


@pytest.mark.parametrize(
    ("function", "atomic", "state"),
    [(oversleep, False, "succeeded"), (block, False, "succeeded"), (oversleep, True, "failed")],
)
def test_a_late_return_counts_unless_it_can_be_rolled_back(start_runner, function, atomic, state):
    ref = job(timeout=0.02, atomic=atomic, keep=True, max_attempts=1)(function).enqueue()
    start_runner()
    settled()
    assert result(ref).status == state


def raising_in_a_group(*errors):
    async def raise_(error):
        raise error

    async def handler():
        async with asyncio.TaskGroup() as outer, asyncio.TaskGroup() as inner:
            for group, error in zip((inner, outer), errors, strict=False):
                group.create_task(raise_(error))

    return job("group", backoff=600)(handler)


@pytest.mark.parametrize(
    ("errors", "expected"),
    [
        ([GiveUp("gone")], ("failed", 1)),
        ([OSError(), GiveUp("gone")], ("failed", 1)),
        ([Snooze(600), Snooze(60)], ("waiting", 0)),
        ([Snooze(600), OSError()], ("waiting", 1)),
    ],
    ids=repr,
)
def test_give_up_and_snooze_mean_the_same_inside_a_task_group(db, errors, expected):
    raising_in_a_group(*errors).enqueue()
    drain(raise_errors=False)
    assert Job.objects.values_list("state", "attempts").get() == expected


def exits(code):
    Note.objects.create()
    sys.exit(code)


async def aexits(code):
    await Note.objects.acreate()
    sys.exit(code)


@pytest.mark.parametrize(("function", "atomic"), [(exits, False), (exits, True), (aexits, False)])
@pytest.mark.parametrize("code", [0, None])
def test_exiting_with_zero_is_a_success(db, function, atomic, code):
    job(atomic=atomic)(function).enqueue(code)
    assert (drain(), Note.objects.count(), Job.objects.count()) == (1, 1, 0)


def test_urls_have_the_script_prefix(start_runner, settings):
    settings.FORCE_SCRIPT_NAME = "/shop"
    ref = job("link", keep=True)(lambda: reverse("admin:index")).enqueue()
    start_runner()
    settled()
    assert result(ref).value == "/shop/admin/"


@pytest.mark.parametrize("api", ["job", "task"])
def test_admins_get_one_mail_when_a_job_fails_for_good(start_runner, settings, api):
    address = "ops@example.com"
    settings.ADMINS = [address if django.VERSION >= (6, 0) else ("", address)]
    settings.TASKS = TASKS
    if api == "job":
        job("divide", max_attempts=3, backoff=0)(lambda: 1 / 0).enqueue()
    else:
        samples.fail.enqueue()
    start_runner()
    last_error()
    assert [message.to for message in mail.outbox] == [[address]]
