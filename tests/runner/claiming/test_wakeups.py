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


@pytest.mark.parametrize(
    ("hints", "kept"),
    [(["a"], "a"), (["a", "a"], "a"), (["a", "b"], ""), (["", "a"], ""), (["a", "b", "b"], "")],
)
def test_a_hint_counts_only_while_it_is_the_only_news(wakeups, hints, kept):
    for hint in hints:
        wakeups.note_poke(hint)
    assert (wakeups.take_hint(), wakeups.take_hint()) == (kept, "")
    assert wakeups.seconds_until_poll(can_claim=True) == 0


def test_a_poke_during_a_poll_is_owed_another_as_soon_as_a_thread_is_free(wakeups):
    wakeups.note_poke("default a")
    wakeups.end_poll(None, 0, found_work=False)
    assert [wakeups.seconds_until_poll(free) for free in (False, True)] == [SWEEP, 0]


def test_a_poke_with_no_hint_is_owed_a_poll_now_and_one_more_later(wakeups, clock):
    wakeups.note_poke("")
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
