import threading
from types import SimpleNamespace

import pytest

from porch_django.runner.connections import write_lock


@pytest.mark.parametrize(("held", "pauses"), [(0.099, 4), (0.02, 0)])
def test_only_a_runner_that_hogs_the_lock_pauses_for_other_writers(monkeypatch, held, pauses):
    now, slept = [0.0], []
    fake = SimpleNamespace(time=lambda: now[0], monotonic=lambda: now[0], sleep=slept.append)
    monkeypatch.setattr(write_lock, "time", fake)
    lock = write_lock.WriteLock(lambda: 1)
    for step in range(100):
        now[0] = step / 10
        assert lock.acquire(0)
        now[0] += held
        lock.release()
    assert len(slept) == pauses
    assert all(seconds > 0.1 for seconds in slept)


def test_pauses_are_short_and_frequent_while_someone_writes_in_them(monkeypatch):
    now, slept = [0.0], []
    fake = SimpleNamespace(time=lambda: now[0], monotonic=lambda: now[0])
    fake.sleep = lambda seconds: slept.append(now[0])
    monkeypatch.setattr(write_lock, "time", fake)
    lock = write_lock.WriteLock(lambda: len([at for at in slept if at < 4]))
    for step in range(2000):
        now[0] = step / 100
        assert lock.acquire(0)
        now[0] += 0.0099
        lock.release()
    assert len([at for at in slept if 3 <= at < 4]) == 8
    assert [at for at in slept if at > 11] == [12, 14, 16, 18]


def test_a_lock_that_was_released_is_not_waited_for_without_end(monkeypatch):
    monkeypatch.setattr(write_lock, "_REACQUIRE_SECONDS", 0)
    lock = write_lock.WriteLock(lambda: 1)
    holder = write_lock.WriteLockHolder(lock)
    holder.acquire(0)
    with pytest.raises(write_lock.WriteLockBusy), holder.released():
        assert lock.acquire(0)
    holder.release()
    assert not lock.acquire(0)


def test_a_lock_that_is_taken_cannot_be_taken():
    lock = write_lock.WriteLock(lambda: 1)
    assert [lock.acquire(0), lock.acquire(0, write_lock.Rank.CONTROL), lock.acquire(0)] == [
        True,
        False,
        False,
    ]
    lock.release()
    assert lock.acquire(0)


def test_a_lock_that_was_released_is_waited_for_though_it_was_taken_at_the_last_moment():
    lock = write_lock.WriteLock(lambda: 1)
    holder = write_lock.WriteLockHolder(lock)
    holder.acquire(0)
    with holder.released():
        assert lock.acquire(0)
        threading.Timer(0.02, lock.release).start()
    assert not lock.acquire(0)
