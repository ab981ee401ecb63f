import asyncio
import datetime
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from typing import ClassVar

import pytest
from asgiref.sync import async_to_sync, sync_to_async
from django.core.checks import run_checks
from django.db import connection, transaction
from django.utils import timezone, translation

from porch_django.jobs import Concurrency, Snooze, current, enqueue, job
from porch_django.models import Job
from porch_django.testing import drain
from tests.app.models import Note
from tests.queue.helpers import claim
from tests.runner.helpers import last_error, settled
from tests.task_backend import samples
from tests.task_backend.api import TASKS
from tests.waiting import wait_for

account = ContextVar("account", default=None)
HOMES = ["drain", "thread", "loop", "async_jobs"]


class Account:
    def enqueue(self, kind, meta):
        meta["scope"] = account.get()

    @contextmanager
    def run(self, job):
        Note.objects.count()  # Middleware may query, around an async job too.
        token = account.set(job.meta.get("scope"))
        try:
            yield
        finally:
            account.reset(token)


class Outer:
    """Does what `script` says at each point, and keeps a log."""

    log: ClassVar = []
    script: ClassVar = {}

    def enqueue(self, kind, meta):
        self.log.append(f"enqueue {kind}")
        self.script.get("enqueue", id)(meta)

    @contextmanager
    def run(self, job):
        name = type(self).__name__
        self.log.append(f"{name} in")
        self.script.get(f"{name} in", id)(None)
        try:
            yield
        except BaseException as error:
            self.log.append(f"{name} saw {type(error).__name__}")
            self.script.get(f"{name} error", raising(error))(None)
        else:
            self.log.append(f"{name} out")
            self.script.get(f"{name} out", id)(None)


class Inner:
    log, script, run = Outer.log, Outer.script, Outer.run


def raising(error):
    def fail(*args):
        raise error

    return fail


@pytest.fixture
def use(configure):
    Outer.log.clear(), Outer.script.clear()
    return lambda *names: configure(
        JOB_MIDDLEWARE=[name if "." in name else f"{__name__}.{name}" for name in names]
    )


@pytest.fixture(params=HOMES)
def run(request, start_runner):
    """Runs a function as one job, in each place that a job can run."""

    def run(function, **options):
        async def awaited():
            await asyncio.sleep(0)
            await sync_to_async(function)()

        is_async = request.param in ("loop", "async_jobs")
        job("work", **{"backoff": 600, **options})(awaited if is_async else function).enqueue()
        if request.param == "drain":
            drain(raise_errors=False)
        else:
            start_runner(async_jobs=5 if request.param == "async_jobs" else None)
            wait_for(lambda: not Job.objects.filter(not_before=0).exclude(state="failed").exists())

    return run


def test_context_reaches_the_handler(use, run, caplog):
    use("porch_django.job_middleware.Locale", "Account")
    seen = []

    def look():
        zone = timezone.get_current_timezone_name()
        seen.append((account.get(), translation.get_language(), zone, current().meta["scope"]))

    token = account.set(7)
    with translation.override("de"), timezone.override("Asia/Tokyo"):
        run(look)
    account.reset(token)
    assert seen == [(7, "de", "Asia/Tokyo", 7)]
    assert "middleware failed" not in caplog.text


def test_a_fixed_offset_and_no_language_are_carried_too(db, use):
    use("porch_django.job_middleware.Locale")
    seen, offset = [], datetime.timedelta(hours=-3)
    look = job("look")(lambda: seen.append((translation.get_language(), timezone.localtime())))
    with translation.override(None), timezone.override(datetime.timezone(offset)):
        look.enqueue()
    drain()
    assert [(language, now.utcoffset()) for language, now in seen] == [(None, offset)]


@pytest.mark.parametrize(
    ("script", "error", "log", "row"),
    [
        ({}, None, "Inner in, ran, Inner out, Outer out", None),
        ({}, Snooze(600), "Inner in, ran, Inner saw Snooze, Outer saw Snooze", ("waiting", 0)),
        ({"Inner in": raising(KeyError())}, None, "Inner in, Outer saw KeyError", ("waiting", 1)),
        ({"Inner out": raising(SystemExit(1))}, None, "Inner in, ran, Inner out, Outer out", None),
        (
            {"Inner error": id},
            OSError(),
            "Inner in, ran, Inner saw OSError, Outer saw OSError",
            ("waiting", 1),
        ),
        (
            {"Inner error": raising(Snooze(600))},
            OSError(),
            "Inner in, ran, Inner saw OSError, Outer saw Snooze",
            ("waiting", 0),
        ),
    ],
    ids=["clean", "snooze", "fails before", "fails after", "swallows", "translates"],
)
def test_middleware_loses_no_job_and_reruns_no_success(use, run, script, error, log, row):
    use("Outer", "Inner")
    Outer.script.update(script)
    run(lambda: (Outer.log.append("ran"), error and raising(error)()))
    assert ", ".join(Outer.log) == f"enqueue work, Outer in, {log}"
    assert Job.objects.values_list("state", "attempts").first() == row


def test_it_is_outside_an_atomic_jobs_transaction(use, start_runner):
    use("Outer")
    inside = []
    Outer.script["Outer in"] = lambda _: inside.append(connection.in_atomic_block)
    Outer.script["Outer out"] = lambda _: inside.append(connection.in_atomic_block) or 1 / 0
    job("write", atomic=True)(lambda: Note.objects.create()).enqueue()
    runner = start_runner()
    settled()
    runner.stop()
    assert (inside, Note.objects.count(), Job.objects.count()) == ([False, False], 1, 0)


class Transaction:
    def run(self, job):
        return transaction.atomic()


def test_its_own_transaction_is_refused_around_an_atomic_job_only(use, start_runner):
    use("Transaction")
    for kind in ("plain", "atomic"):
        job(kind, atomic=kind == "atomic", max_attempts=1)(lambda: Note.objects.create()).enqueue()
    start_runner(threads=1)
    assert "A middleware opened a transaction" in last_error()
    settled()
    assert (Note.objects.count(), Job.objects.get().kind) == (1, "atomic")


def test_enqueue_is_asked_once_for_each_call(db, use, settings):
    use("Outer")
    settings.TASKS = TASKS
    Outer.script["enqueue"] = lambda meta: meta.update(n=len(Outer.log))
    work = job("work")(lambda: None)
    work.prepare()
    work.enqueue_many([{}] * 2)
    async_to_sync(work.aenqueue)()
    enqueue("other")
    samples.echo.enqueue()
    metas = Job.objects.order_by("pk").values_list("meta", flat=True)
    assert list(metas) == [f'{{"n":{n}}}' for n in (1, 1, 2, 3, 4)]


@pytest.mark.parametrize(
    ("hook", "message"),
    [
        (raising(ValueError("no account")), "no account"),
        (lambda meta: meta.update(text="x" * 8192), "limit is 8,192"),
        (lambda meta: meta.update(note=Note()), "meta holds a Note"),
    ],
)
def test_nothing_is_written_if_meta_cannot_be_made(db, use, hook, message):
    use("Outer")
    Outer.script["enqueue"] = hook
    work = job("work")(lambda: None)
    for call in (work.enqueue, lambda: work.enqueue_many([{}])):
        with pytest.raises((TypeError, ValueError), match=message):
            call()
    assert not Job.objects.exists()


def test_unreadable_meta_fails_only_its_job(db, use):
    use("Account")
    job("work")(lambda: None).enqueue()
    Job.objects.create(kind="work", payload="{}", meta="{oops")
    assert drain(raise_errors=False) == 2
    assert "BadPayload" in Job.objects.get(state="failed").errors


def as_each(scopes, call):
    for scope in scopes:
        token = account.set(scope)
        call()
        account.reset(token)


@pytest.mark.parametrize("unique", [True, "{n}", "{scope}{n}"])
def test_jobs_of_different_scopes_are_never_duplicates(db, use, unique):
    use("Account")
    scopes = []
    reindex = job("reindex", unique=unique)(lambda n: scopes.append(account.get()))
    as_each(["a", "b", "a", None], lambda: reindex.enqueue(1))
    as_each(["b"], lambda: reindex.enqueue_many([{"n": 1}]))
    drain()
    assert scopes == ["a", "b", None]


@pytest.mark.parametrize(
    ("key", "function", "at_once"),
    [(None, lambda: None, 1), ("{scope}", lambda: None, 2), ("{scope}", lambda scope=1: None, 1)],
)
def test_a_limit_covers_all_scopes_unless_its_key_names_the_scope(db, use, key, function, at_once):
    use("Account")
    as_each("abab", job("work", concurrency=Concurrency(1, key=key))(function).enqueue)
    assert len(claim(4)) == at_once


@pytest.mark.parametrize(
    "path", ["no.such.Class", "tests.queue.test_middleware.raising", "builtins.object"]
)
def test_a_wrong_path_is_a_check_error(use, path):
    use(path)
    assert [
        path in error.msg for error in run_checks(tags=["porch"]) if error.id == "porch.E001"
    ] == [True]


class AsyncEnqueue:
    async def enqueue(self, kind, meta): ...


class AsyncRun:
    @asynccontextmanager
    async def run(self, job):
        yield


class BareRun:
    def run(self, job):
        yield


@pytest.mark.parametrize(
    ("name", "fix"),
    [("AsyncEnqueue", "Make it sync"), ("AsyncRun", "Make it sync"), ("BareRun", "contextmanager")],
)
def test_so_is_a_method_that_would_never_run(use, name, fix):
    use(f"tests.queue.test_middleware.{name}")
    [error] = [error for error in run_checks(tags=["porch"]) if error.id == "porch.E001"]
    assert fix in error.msg


def test_current_tells_about_the_job(db):
    seen, before = [], timezone.now() - datetime.timedelta(seconds=5)
    work = job("work", queue="mail", max_attempts=3)(lambda a, b=2: seen.append(current()))
    work.enqueue((1, 2))
    drain()
    [it] = seen
    assert (it.arguments, it.meta, it.queue, it.max_attempts) == ({"a": (1, 2)}, {}, "mail", 3)
    assert (it.batch, it.cause) == (None, None)
    assert before < it.enqueued_at < before + datetime.timedelta(minutes=1)
