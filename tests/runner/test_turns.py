import threading
from types import SimpleNamespace

import pytest

from porch_django.runner import turns


@pytest.mark.parametrize(("held", "pauses"), [(0.099, 4), (0.02, 0)])
def test_only_a_runner_that_hogs_the_lock_pauses_for_other_writers(monkeypatch, held, pauses):
    now, slept = [0.0], []
    fake = SimpleNamespace(time=lambda: now[0], monotonic=lambda: now[0], sleep=slept.append)
    monkeypatch.setattr(turns, "time", fake)
    gate = turns.Turns(True, lambda: 1)
    for step in range(100):
        now[0] = step / 10
        assert gate.take(0)
        now[0] += held
        gate.give_back()
    assert len(slept) == pauses
    assert all(seconds > 0.1 for seconds in slept)


def test_pauses_are_short_and_frequent_while_someone_writes_in_them(monkeypatch):
    now, slept = [0.0], []
    fake = SimpleNamespace(time=lambda: now[0], monotonic=lambda: now[0])
    fake.sleep = lambda seconds: slept.append(now[0])
    monkeypatch.setattr(turns, "time", fake)
    gate = turns.Turns(True, lambda: len([at for at in slept if at < 4]))
    for step in range(2000):
        now[0] = step / 100
        assert gate.take(0)
        now[0] += 0.0099
        gate.give_back()
    assert len([at for at in slept if 3 <= at < 4]) == 8
    assert [at for at in slept if at > 11] == [12, 14, 16, 18]


def test_a_turn_that_was_set_aside_is_not_waited_for_without_end(monkeypatch):
    monkeypatch.setattr(turns, "_RETURN_SECONDS", 0)
    gate = turns.Turns(True, lambda: 1)
    turn = turns.Turn(gate)
    turn.take(0)
    with pytest.raises(turns.NoTurn), turn.set_aside():
        assert gate.take(0)
    turn.end()
    assert not gate.take(0)


def test_a_turn_that_is_taken_cannot_be_taken():
    gate = turns.Turns(True, lambda: 1)
    assert [gate.take(0), gate.take(0, urgent=True), gate.take(0)] == [True, False, False]
    gate.give_back()
    assert gate.take(0)


def test_a_turn_that_was_set_aside_is_waited_for_though_it_was_taken_at_the_last_moment():
    gate = turns.Turns(True, lambda: 1)
    turn = turns.Turn(gate)
    turn.take(0)
    with turn.set_aside():
        assert gate.take(0)
        threading.Timer(0.02, gate.give_back).start()
    assert not gate.take(0)
