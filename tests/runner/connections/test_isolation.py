"""Nothing that one job does to a connection reaches the next."""

import asyncio
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from asgiref.sync import sync_to_async
from django.db import DatabaseError, close_old_connections, connection, connections, transaction
from django.db.backends.signals import connection_created
from django.db.models import Func, TextField, Value

from porch_django.jobs import Snooze, current, job
from porch_django.models import Heartbeat, Job
from porch_django.runner.connections import workers
from porch_django.support.threads import in_thread
from tests.app.models import Note
from tests.faults.site import let_pass, only_on
from tests.runner.helpers import SETTING, last_error, settled, sql
from tests.waiting import wait_for


def write(text="written"):
    return Note.objects.create(text=text)


def sets_a_setting(kept):
    sql(SETTING[0])


def hides_a_begin(kept):
    sql("/* x */ BEGIN")
    write("lost")


def leaks_atomic(kept):
    transaction.atomic().__enter__()
    Note.objects.count()


def turns_autocommit_off(kept):
    transaction.set_autocommit(False)
    Note.objects.count()


def keeps_a_half_read_iterator(kept):
    kept.append(rows := Note.objects.iterator(chunk_size=1))
    next(rows)


def fails_in_a_half_read_iterator(kept):
    rows = Note.objects.iterator(chunk_size=1)
    raise OSError(next(rows))


def leaves_a_temporary_table(kept):
    sql("CREATE TEMPORARY TABLE app_note (id integer, text varchar(10))")


def leaves_a_query_wrapper(kept):
    connection.execute_wrappers.append(lambda *args: 1 / 0)


def labels_the_connection(kept):
    connection.tenant = "a"


def changes_its_settings(kept):
    connection.settings_dict["NAME"] = "another"


def replaces_the_connection(kept):
    connections["default"] = connection.copy()
    connection.tenant = "a"


def swallows_an_error(kept):
    with suppress(DatabaseError):
        sql("SELECT * FROM missing")


def closes_the_driver(kept):
    Note.objects.count()
    connection.connection.close()


BADLY_BEHAVED = [
    *(sets_a_setting, hides_a_begin, leaks_atomic, turns_autocommit_off),
    *(keeps_a_half_read_iterator, fails_in_a_half_read_iterator, leaves_a_temporary_table),
    *(leaves_a_query_wrapper, labels_the_connection, changes_its_settings),
    *(replaces_the_connection, swallows_an_error, closes_the_driver),
]


@pytest.mark.parametrize("async_jobs", [None, 1])
def test_clean_jobs_between_badly_behaved_ones_find_everything_fresh(start_runner, async_jobs):
    choose, kept, seen = random.Random(14), [], []
    name = connection.settings_dict["NAME"]

    def misbehave(n):
        BADLY_BEHAVED[n](kept)

    def look():
        # From another connection, so that a stale snapshot would miss it.
        newest = in_thread(lambda: write().pk).result()
        seen.append(
            (
                Note.objects.filter(pk=newest).exists(),
                connection.in_atomic_block or not connection.get_autocommit(),
                hasattr(connection, "tenant") or connection.settings_dict["NAME"] != name,
                in_thread(Note.objects.filter(pk=write().pk).exists).result(),
                sql(SETTING[1]),
            )
        )

    async def amisbehave(n):
        await sync_to_async(misbehave)(n)

    async def alook():
        await sync_to_async(look)()

    bad = job("bad", max_attempts=1)(amisbehave if async_jobs else misbehave)
    clean = job("clean", max_attempts=1)(alook if async_jobs else look)
    for _ in range(3):
        write()
    order = list(range(len(BADLY_BEHAVED))) * 2
    choose.shuffle(order)
    with transaction.atomic():
        for n in order:
            bad.enqueue(n)
            clean.enqueue()
    start_runner(threads=1, async_jobs=async_jobs)
    settled()
    assert seen == [(True, False, False, True, sql(SETTING[1]))] * len(order)
    assert not Note.objects.filter(text="lost").exists()


@pytest.fixture
def drivers(start_runner):
    """Runs each function as a job on one thread, and gives the driver's connection of each."""

    def run(*functions):
        seen = []

        @job("step", max_attempts=1)
        def step(n):
            try:
                functions[n]()
            finally:
                seen.append(connection.connection)

        step.enqueue_many({"n": n} for n in range(len(functions)))
        start_runner(threads=1)
        settled()
        return seen

    return run


def test_the_orms_own_statements_keep_a_connection(drivers):
    def everyday():
        with transaction.atomic():
            note, _ = Note.objects.get_or_create(text="a")
            with suppress(DatabaseError), transaction.atomic():
                Note.objects.create(pk=note.pk)
            transaction.on_commit(write)
        list(Note.objects.iterator())
        Note.objects.all().delete()
        job_of_another_kind.enqueue()

    job_of_another_kind = job("other")(lambda: None)
    first, second, third = drivers(everyday, everyday, write)
    assert first is second is third


def test_what_a_receiver_sets_as_a_connection_opens_is_kept(drivers):
    def set_up(connection, **kwargs):
        connection.cursor().execute(SETTING[0])
        connection.execute_wrappers.append(lambda execute, *args: execute(*args))

    connection_created.connect(set_up)
    try:
        first, second = drivers(write, write)
    finally:
        connection_created.disconnect(set_up)
    assert first is second


def test_an_old_connection_is_replaced(drivers, monkeypatch):
    monkeypatch.setattr(workers, "_MAX_AGE_SECONDS", 0)
    monkeypatch.setattr(workers, "_TRUSTED_SECONDS", 0)
    first, second = drivers(write, write)
    assert first is not second


@only_on("postgresql")
def test_a_setting_made_by_a_function_in_a_queryset_ends_with_its_job(drivers):
    def set_it():
        arguments = map(Value, ("app.tenant", "a", False))
        setting = Func(*arguments, function="set_config", output_field=TextField())
        list(Note.objects.annotate(setting=setting))

    write()
    seen = []
    drivers(set_it, lambda: seen.append(sql(SETTING[1])))
    assert seen == [[(None,)]]


def test_a_setting_made_under_asyncio_run_ends_with_its_job(drivers):
    seen = []

    async def set_and_read():
        await sync_to_async(sql)(SETTING[0])
        await read()

    async def read():
        seen.append(await sync_to_async(sql)(SETTING[1]))

    drivers(lambda: asyncio.run(set_and_read()), lambda: asyncio.run(read()))
    assert seen[0] != seen[1] == sql(SETTING[1])


@only_on("postgresql")
def test_a_role_ends_with_its_job(drivers):
    seen = []
    drivers(lambda: sql("SET ROLE pg_monitor"), lambda: seen.append(sql("SELECT current_user")))
    assert seen == [sql("SELECT current_user")]


@only_on("postgresql")
@pytest.mark.parametrize("atomic", [False, True])
def test_a_connection_that_reached_a_read_only_server_is_not_used_again(start_runner, atomic):
    """As after a failover: the session stays read-only, and answers every health check."""
    spell = [True]

    def open_read_only(connection, **kwargs):
        if threading.current_thread().name.startswith("porch-worker") and spell and spell.pop():
            connection.cursor().execute("SET default_transaction_read_only = on")

    connection_created.connect(open_read_only)
    try:
        job("write", max_attempts=1, atomic=atomic)(write).enqueue_many([{}] * 3)
        start_runner(threads=1)
        settled()
    finally:
        connection_created.disconnect(open_read_only)
    assert (Note.objects.count(), Job.objects.count()) == (2, 1)


@only_on("postgresql")
def test_a_column_that_widens_under_prepared_statements_fails_one_job(start_runner, monkeypatch):
    options = {"server_side_binding": True, "prepare_threshold": 0}
    if not hasattr(connection.Database, "AsyncConnection"):
        pytest.skip("psycopg2 prepares no statements")
    monkeypatch.setitem(connections.settings["default"], "OPTIONS", options)
    read = job("read", backoff=0)(lambda: seen.append((current().attempt, [*Note.objects.all()])))
    seen, field = [], Note._meta.get_field("text")
    read.enqueue()
    start_runner(threads=1)
    settled()
    sql("ALTER TABLE app_note ALTER text TYPE varchar(9999)")
    try:
        read.enqueue_many([{}] * 3)
        settled()
    finally:
        sql(f"ALTER TABLE app_note ALTER text TYPE {field.db_type(connection)}")
    assert sorted(attempt for attempt, _ in seen) == [1, 1, 1, 2]


@only_on("postgresql", "mysql")
def test_a_connection_is_checked_at_a_jobs_first_query_and_not_at_its_start(drivers):
    pg, sessions = connection.vendor == "postgresql", []
    session = Func(function="pg_backend_pid" if pg else "CONNECTION_ID", output_field=TextField())

    def note_session():
        sessions.append(Note.objects.annotate(s=session).values_list("s", flat=True).first())

    def call_out_then_save():
        kill = "SELECT pg_terminate_backend({}, 9000)" if pg else "KILL {}"
        in_thread(lambda: sql(kill.format(sessions[0]))).result()
        let_pass(2 * workers._TRUSTED_SECONDS)
        write("saved")

    write()
    drivers(note_session, call_out_then_save)
    assert (Note.objects.filter(text="saved").count(), Job.objects.count()) == (1, 0)


@pytest.mark.slow
@only_on("postgresql", "mysql")
def test_a_job_can_call_out_for_longer_than_the_server_keeps_an_idle_session(drivers):
    pg = connection.vendor == "postgresql"

    def limit_idling(connection, **kwargs):
        if threading.current_thread().name.startswith("porch-worker"):
            sql("SET idle_session_timeout = '1s'" if pg else "SET SESSION wait_timeout = 1")

    def call_out_then_save():
        assert connection.connection is not None  # The first job's was kept.
        let_pass(2)
        write("saved")

    connection_created.connect(limit_idling)
    try:
        first, second = drivers(write, call_out_then_save)
    finally:
        connection_created.disconnect(limit_idling)
    assert (Note.objects.filter(text="saved").count(), Job.objects.count()) == (1, 0)
    assert first is not second


@only_on("sqlite")
@pytest.mark.usefixtures("no_collections")
@pytest.mark.parametrize("leave", [fails_in_a_half_read_iterator, keeps_a_half_read_iterator])
def test_a_half_read_iterator_shows_the_next_job_no_old_snapshot(drivers, leave):
    kept, counts = [], []
    for _ in range(5):
        write()

    def write_elsewhere_and_count():
        in_thread(write).result()
        counts.append(Note.objects.count())

    drivers(lambda: leave(kept), write_elsewhere_and_count)
    assert counts == [6]


@only_on("mysql")
@pytest.mark.parametrize("begin", ["/* x */ BEGIN", b"BEGIN", "CALL begins()"])
def test_a_transaction_left_open_is_found_however_it_began(drivers, begin):
    sql("CREATE PROCEDURE begins() START TRANSACTION")
    try:
        drivers(lambda: (sql(begin), write("lost")), lambda: sql(b"SELECT 1"), write)
    finally:
        sql("DROP PROCEDURE begins")
    assert list(Note.objects.values_list("text", flat=True)) == ["written"]
    assert Job.objects.count() == 1
    assert "left a transaction open" in last_error()


EARLY = "TRUNCATE TABLE auth_user_groups" if connection.vendor == "mysql" else "/* x */ COMMIT"


@pytest.mark.parametrize("error", [OSError(), Snooze(0)], ids=repr)
def test_an_atomic_job_that_commits_early_never_runs_again(start_runner, error):
    @job("write", atomic=True, backoff=0, max_attempts=3)
    def handler():
        write()
        sql(EARLY)
        raise error

    handler.enqueue()
    start_runner()
    assert "committed the job's transaction early" in last_error()
    assert Note.objects.count() == 1


@only_on("mysql")
def test_a_statement_that_could_have_committed_and_did_not_costs_no_retry(start_runner):
    @job("write", atomic=True, backoff=0, max_attempts=3)
    def handler():
        write()
        sql("SET @unused = 1")
        if current().attempt < 3:
            raise OSError

    handler.enqueue()
    start_runner()
    settled()
    assert (Note.objects.count(), Job.objects.count()) == (1, 0)


def test_close_old_connections_is_harmless_in_an_atomic_job(start_runner):
    job("write", atomic=True, max_attempts=1)(
        lambda: (write(), close_old_connections(), write())
    ).enqueue()
    start_runner()
    settled()
    assert (Note.objects.count(), Job.objects.count()) == (2, 0)


def test_closing_an_atomic_jobs_connection_is_named_as_the_cause(start_runner):
    job("write", atomic=True, max_attempts=1)(lambda: connections.close_all()).enqueue()
    start_runner()
    assert "closed its connection" in last_error()


@pytest.mark.parametrize("atomic", [False, True])
def test_jobs_work_with_autocommit_off(start_runner, monkeypatch, atomic):
    def handler():
        write()
        if not atomic:
            transaction.commit()
        Note.objects.count()

    job("write", atomic=atomic, max_attempts=1)(handler).enqueue_many([{}] * 2)
    off = {**connections.settings["default"], "AUTOCOMMIT": False}
    monkeypatch.setitem(connections.settings, "default", off)
    start_runner(threads=1)
    settled()
    assert (Note.objects.count(), Job.objects.count()) == (2, 0)


@only_on("postgresql")
def test_progress_does_not_make_an_atomic_job_conflict_with_itself(start_runner, configure):
    configure(LEASE=2)
    runs = []

    @job("count", atomic=True)
    def count():
        runs.append(sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ") or write())
        current().progress(1, 2)
        stored = Heartbeat.objects.filter(progress__isnull=False)
        in_thread(lambda: wait_for(stored.exists)).result()

    count.enqueue()
    start_runner()
    settled()
    assert len(runs) == Note.objects.count() == 1


def test_the_connections_of_a_handlers_own_threads_end_with_them(start_runner, no_collections):
    opened, together = [], threading.Barrier(4)

    def query(n):
        together.wait(20)
        Note.objects.count()
        opened.append(connections["default"])

    @job("fan_out", max_attempts=1)
    def fan_out():
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(query, range(4)))

    fan_out.enqueue_many([{}] * 6)
    start_runner(threads=1)
    settled()
    assert len(opened) == 24
    wait_for(lambda: not any(wrapper.connection for wrapper in opened), what="them to close")


def test_the_connection_of_an_alias_that_a_job_adds_ends_with_the_job(drivers, monkeypatch):
    opened = []

    def add_alias():
        monkeypatch.setitem(connections.settings, "added", connections.settings["default"].copy())
        opened.append(connections["added"])
        # The test case forbids aliases that it doesn't know, in `ensure_connection`.
        opened[-1].connect()

    drivers(add_alias, add_alias)
    assert len(set(opened)) == 2
    assert [wrapper.connection for wrapper in opened] == [None, None]
