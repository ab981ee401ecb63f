from types import SimpleNamespace

import pytest

from porch_django.runner.claiming import wakeups as module
from porch_django.wake.throttle import FOLLOW_UP_SECONDS

SWEEP = 600


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=100, monotonic=lambda: clock.now)
    monkeypatch.setattr(module, "time", clock)
    return clock


@pytest.fixture
def wakeups(clock):
    wakeups = module.Wakeups()
    wakeups.begin_poll(SWEEP)
    return wakeups


def test_the_first_poll_needs_no_poke():
    assert module.Wakeups().seconds_until_poll(can_claim=False) == 0


def test_a_poke_during_a_poll_is_owed_another_as_soon_as_a_thread_is_free(wakeups):
    wakeups.note_poke()
    wakeups.end_poll(None, 0, found_work=False)
    assert [wakeups.seconds_until_poll(free) for free in (False, True)] == [SWEEP, 0]


def test_a_poke_is_owed_a_poll_now_and_one_more_later(wakeups, clock):
    wakeups.note_poke()
    wakeups.begin_poll(SWEEP)
    assert wakeups.seconds_until_poll(can_claim=True) == pytest.approx(FOLLOW_UP_SECONDS)
    clock.now += 1
    assert wakeups.seconds_until_poll(can_claim=True) == 0
    wakeups.begin_poll(SWEEP)
    assert wakeups.seconds_until_poll(can_claim=True) == SWEEP


def test_jobs_that_others_have_locked_are_asked_for_ever_less_often(wakeups):
    waits = []
    for _ in range(10):
        wakeups.begin_poll(SWEEP)
        wakeups.ran_dry(0, contended=True)
        waits.append(wakeups.seconds_until_poll(can_claim=True))
    assert waits == sorted(waits)
    assert (waits[0], waits[-1]) == pytest.approx((0.005, 1))


@pytest.mark.parametrize(("took", "wait"), [((0.001, 0.05), 0), ((0.05, 0.05), 0.2), ((9, 9), 0)])
def test_pokes_cannot_keep_a_runner_at_slow_polls(wakeups, clock, took, wait):
    for seconds in took:
        wakeups.begin_poll(SWEEP)
        clock.now += seconds
        wakeups.end_poll(None, 0, found_work=False)
    wakeups.note_poke()
    assert wakeups.seconds_until_poll(can_claim=True) == pytest.approx(wait)
    assert not wakeups.is_quiet()
    wakeups.poll_when_free()
    assert wakeups.seconds_until_poll(can_claim=True) == 0
