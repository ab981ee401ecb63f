import multiprocessing
import os
import shutil
import threading

import pytest
from django.db import OperationalError, connection, connections

from porch_django import flags
from porch_django.flags import history
from porch_django.flags.snapshot import loading, store
from porch_django.models import Flag
from porch_django.support.threads import in_thread
from tests.flags.helpers import sql

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def skip_ahead(monkeypatch, configure):
    configure(FLAG_REFRESH=60)
    now = [0]
    for module in ("snapshot.store", "reading"):
        monkeypatch.setattr(f"porch_django.flags.{module}.monotonic", lambda: now[0])
    return lambda: now.insert(0, now[0] + 61)


@pytest.fixture
def other_process():
    """Start a child that answers `is_on` for each name that it is sent."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()

    def serve():
        while True:
            theirs.send(flags.is_on(theirs.recv()))

    def ask(name):
        ours.send(name)
        assert ours.poll(30)
        return ours.recv()

    connections.close_all()
    child = context.Process(target=serve)
    child.start()
    yield ask
    child.kill()
    child.join()


@pytest.mark.posix
def test_another_process_sees_each_flip_on_its_next_read(other_process):
    for on in [True, False] * 10:
        flags.set("banner", on)
        assert other_process("banner") is on


def test_plain_sql_is_seen_after_the_refresh(skip_ahead, django_assert_num_queries):
    assert not flags.is_on("banner")
    sql("INSERT INTO wf_flags (name, {on}) VALUES ('banner', 1)")
    with django_assert_num_queries(0):
        assert not flags.is_on("banner")
    skip_ahead()
    with django_assert_num_queries(1):
        assert flags.is_on("banner") and not flags.is_on("unknown")


def test_a_slow_refill_never_replaces_newer_values(monkeypatch, django_assert_num_queries):
    loaded, release, load = threading.Event(), threading.Event(), loading._load

    def slow(*args):
        states = load(*args)
        if not loaded.is_set():
            loaded.set()
            release.wait(30)
        return states

    monkeypatch.setattr(loading, "_load", slow)
    reader = in_thread(lambda: flags.is_on("banner"))
    assert loaded.wait(30)
    flags.set("banner", True)
    release.set()
    assert reader.result(30) is False
    with django_assert_num_queries(0):
        assert flags.is_on("banner")


def test_an_outage_keeps_the_last_values(skip_ahead, configure, monkeypatch, caplog):
    flags.set("banner", True)
    attempts = []

    def refuse(self, params):
        attempts.append(1)
        raise OperationalError("down")

    connection.close()
    with monkeypatch.context() as patch:
        patch.setattr(type(connections["default"]), "get_new_connection", refuse)
        for _ in range(2):
            skip_ahead()
            assert all(flags.is_on("banner") for _ in range(100))
        # Once per refresh. SQLite tries the caller's connection before a new one.
        assert len(attempts) == (4 if connection.vendor == "sqlite" else 2)
        assert len(caplog.records) == 1
        configure(FLAG_REFRESH=30)
        with pytest.raises(OperationalError):
            flags.is_on("banner")
    assert flags.is_on("banner")


@pytest.mark.posix
def test_a_wiped_run_dir_is_made_again(run_dir, skip_ahead, caplog):
    flags.set("banner", True)
    shutil.rmtree(run_dir)
    skip_ahead()
    assert flags.is_on("banner")
    sql("UPDATE wf_flags SET {on} = 0")
    store.Stamp().bump("default")  # As another process would.
    assert not flags.is_on("banner")
    assert len(caplog.records) == 1


@pytest.mark.posix
def test_running_processes_meet_again_after_a_wipe(other_process, run_dir):
    for on in [True, False] * 3:
        flags.set("banner", on)
        assert other_process("banner") is on
        shutil.rmtree(run_dir)


@pytest.fixture
def read_only_folder(run_dir):
    run_dir.chmod(0o555)
    user = os.geteuid()
    os.seteuid(user or 65534)  # Permissions don't bind root.
    yield run_dir
    os.seteuid(user)
    run_dir.chmod(0o700)


@pytest.mark.posix
def test_a_read_only_run_dir_falls_back_on_the_refresh(skip_ahead, request, caplog):
    Flag.objects.exists()  # Opens SQLite's files while that is still allowed.
    folder = request.getfixturevalue("read_only_folder")
    flags.set("banner", True)
    assert flags.is_on("banner")
    sql("UPDATE wf_flags SET {on} = 0")
    store.Stamp().bump("default")  # As another process would.
    assert flags.is_on("banner")
    skip_ahead()
    assert not flags.is_on("banner")
    assert list(folder.iterdir()) == []
    assert ["Permission denied" in message for message in caplog.messages] == [True]


@pytest.mark.parametrize("below", ["file/run", "x" * 300])
@pytest.mark.posix
def test_an_unusable_run_dir_costs_one_log_line(run_dir, configure, caplog, below):
    (run_dir / "file").touch()
    configure(RUN_DIR=run_dir / below)
    for on in (True, False, True):
        flags.set("banner", on)
        assert flags.is_on("banner") is on
    assert len(caplog.records) == 1


def test_threads_can_make_the_same_flag_at_once():
    writers = [in_thread(lambda: flags.set("banner", True)) for _ in range(6)]
    assert [writer.result(30) for writer in writers] == [None] * 6
    assert history.entries().count() == 1
    assert Flag.objects.get().description is None


def test_reads_never_go_to_a_replica(settings, admin_client):
    class Router:
        def db_for_read(self, model, **hints):
            return "replica" if model._meta.app_label == "porch" else None

    settings.DATABASE_ROUTERS = [Router()]
    flags.set("banner", True)
    assert flags.is_on("banner")
    for page in ("", "detail/?name=banner", f"{Flag.objects.get().pk}/change/"):
        assert admin_client.get(f"/admin/porch/flag/{page}").status_code == 200
    assert admin_client.post("/admin/porch/flag/add/", {"name": "other"}).status_code == 302
