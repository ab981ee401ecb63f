import queue
import socket
from contextlib import suppress
from types import SimpleNamespace

import pytest
from django.db import connection, connections, transaction

from porch_django.jobs import enqueue
from porch_django.models import Job
from porch_django.support.threads import in_thread
from porch_django.wake import notify, pokes, sockets, throttle

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def poked(monkeypatch):
    poked = []
    monkeypatch.setitem(pokes.local, "test", lambda hint: poked.append(connection.in_atomic_block))
    return poked


def test_a_transaction_pokes_once_and_only_after_its_commit(poked):
    with transaction.atomic():
        enqueue("a"), enqueue("b")
        assert poked == []
    assert poked == [False]


def test_a_rollback_pokes_nobody_and_does_not_silence_the_next(poked):
    with suppress(OSError), transaction.atomic():
        enqueue("a")
        raise OSError
    assert (poked, Job.objects.count()) == ([], 0)
    enqueue("b")
    assert poked == [False]


@pytest.mark.parametrize("outer_first", [True, False])
def test_a_savepoints_rollback_leaves_the_outer_job_and_its_poke(poked, outer_first):
    with transaction.atomic():
        if outer_first:
            enqueue("outer")
        with suppress(OSError), transaction.atomic():
            enqueue("inner")
            raise OSError
        if not outer_first:
            enqueue("outer")
    assert (poked, Job.objects.get().kind) == ([False], "outer")


def test_any_number_of_savepoints_leaves_one_callback_for_their_rollbacks_to_walk(poked):
    with transaction.atomic():
        for n in range(20):
            with transaction.atomic():
                enqueue("a")
                transaction.set_rollback(n % 2 == 0)
        assert len(connection.run_on_commit) == 1
    assert (poked, Job.objects.count()) == ([False], 10)


def test_a_failed_poke_reaches_neither_the_caller_nor_later_callbacks(monkeypatch):
    monkeypatch.setattr(notify, "send", lambda connection, hint: 1 / 0)
    later = []
    with transaction.atomic():
        enqueue("a")
        transaction.on_commit(lambda: later.append(1))
    assert later == [1]


def test_enqueue_works_with_autocommit_off(poked):
    transaction.set_autocommit(False)
    enqueue("a")
    assert poked == []
    transaction.commit()
    transaction.set_autocommit(True)
    assert Job.objects.count() == 1


@pytest.mark.posix
def test_a_poke_crosses_a_socket():
    hints = queue.SimpleQueue()
    listener = sockets.Listener("default", "runner", hints.put)
    listener.start()
    assert hints.get(timeout=20) == ""  # As it binds.
    ref = enqueue("a" * 190, queue="q" * 190)
    assert hints.get(timeout=20) == f"{'q' * 190} {'a' * 190} 0 {ref.id}"
    enqueue("a", delay=60)
    assert hints.get(timeout=20) == ""
    listener.stop()


@pytest.mark.skipif(connection.vendor != "postgresql", reason="Only PostgreSQL has NOTIFY")
def test_a_poke_crosses_the_server():
    hints = queue.SimpleQueue()
    listener = notify.Listener(lambda: connections.create_connection("default"), hints.put)
    listener.start()
    assert hints.get(timeout=20) == ""
    ref = enqueue("a")
    assert hints.get(timeout=20) == f"default a 0 {ref.id}"
    listener.stop()


def test_a_poke_for_several_jobs_has_no_hint(monkeypatch):
    hints = []
    monkeypatch.setattr(sockets, "send", lambda alias, hint, skip: hints.append(hint))
    with transaction.atomic():
        enqueue("a"), enqueue("b")
    assert hints == [""]


def test_a_stream_reaches_this_process_whole_and_others_thinned(poked, monkeypatch):
    hints = []
    monkeypatch.setattr(sockets, "send", lambda alias, hint, skip: hints.append(hint))
    monkeypatch.setattr(pokes, "time", SimpleNamespace(monotonic=lambda: 0))
    refs = [enqueue("a") for _ in range(30)]
    assert (len(poked), hints[0], hints[-1]) == (30, f"default a 0 {refs[0].id}", "")
    assert len(hints) <= throttle.BURST


@pytest.mark.posix
def test_a_default_timeout_makes_no_poke_wait_for_room(run_dir):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as deaf:
        deaf.bind(str(run_dir / "deaf.sock"))
        socket.setdefaulttimeout(3600)
        try:
            in_thread(lambda: [sockets.send("default") for _ in range(2000)]).result(timeout=20)
        finally:
            socket.setdefaulttimeout(None)


@pytest.mark.posix
def test_a_full_socket_blocks_nobody_and_a_dead_one_is_removed(run_dir):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as deaf:
        deaf.bind(str(run_dir / "deaf.sock"))
        for _ in range(2000):
            sockets.send("default")
        assert (run_dir / "deaf.sock").exists()
    sockets.send("default")
    assert not (run_dir / "deaf.sock").exists()
