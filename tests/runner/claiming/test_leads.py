from types import SimpleNamespace

import pytest

from porch_django.runner.claiming import leads as module
from porch_django.wake import hints


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=100, monotonic=lambda: clock.now)
    monkeypatch.setattr(module, "time", clock)
    return clock


@pytest.fixture
def runners(clock, monkeypatch):
    runners = [module.Leads(lambda queue: queue != "unserved") for _ in range(16)]
    monkeypatch.setattr(module.pokes, "tell", lambda alias, hint: poke(runners, hint))
    return runners


def poke(runners, hint):
    for leads in runners * 2:  # By the socket and by the server.
        assert leads.receive(hint)


def race(runners):
    """Returns how many asked for a job. The first of them gets it."""
    asking = [(leads, jobs) for leads in runners if (jobs := leads.take_due())]
    for leads, jobs in asking[:1]:
        leads.claimed(job.id for job in jobs)
        leads.announce("default")
    return len(asking)


def test_after_one_race_only_its_winner_asks(runners, clock):
    asked = []
    for job_id in range(1, 5):
        poke(runners, hints.new_job("default", "mail", 0, job_id))
        asked.append(race(runners))
        clock.now += 1
        asked[-1] += race(runners)
    assert asked == [16, 1, 1, 1]


def test_the_others_step_in_for_a_winner_that_is_busy_or_gone(runners, clock):
    poke(runners, hints.new_job("default", "mail", 0, 1))
    race(runners)
    del runners[0]
    poke(runners, hints.new_job("default", "mail", 0, 2))
    assert race(runners) == 0
    clock.now += 0.04
    assert race(runners) == 15
    poke(runners, hints.new_job("default", "mail", 0, 3))
    assert race(runners) == 1


def test_a_job_of_a_queue_that_is_not_served_costs_nothing(runners):
    poke(runners, hints.new_job("unserved", "mail", 0, 1))
    assert race(runners) == 0


@pytest.mark.parametrize("hint", ["", "default mail", "default mail 0 1;--", f"q k 0 {2**70}"])
def test_any_other_poke_calls_for_a_poll(runners, hint):
    assert not runners[0].receive(hint)


def test_so_do_more_hints_than_a_runner_keeps(runners):
    assert not all(runners[0].receive(hints.new_job("q", "k", 0, n)) for n in range(1000))


def test_an_id_that_comes_round_again_is_followed(runners, clock):
    """As after `manage.py flush`."""
    poke(runners, hints.new_job("default", "mail", 0, 1))
    race(runners)
    assert race(runners) == 0
    clock.now += 1
    poke(runners, hints.new_job("default", "mail", 0, 1))
    assert race(runners) == 1
