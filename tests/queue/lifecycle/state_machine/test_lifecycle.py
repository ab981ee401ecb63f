"""The job lifecycle against a model of it.

For the long mode set `LIFECYCLE_SECONDS=60`, which tries new seeds for that long. A failure prints
its seed and its steps, and `LIFECYCLE_SEED=n` plays that one again.
"""

import logging
import os
import random
import time

import pytest

from porch_django import signals
from porch_django.queue.batches import settling
from porch_django.queue.lifecycle import aftermath, finish, merge

pytest.register_assert_rewrite("tests.queue.lifecycle.state_machine.machine")

from tests.queue.lifecycle.state_machine.machine import Machine  # noqa: E402

STEPS = 120
QUICK_SEEDS = range(15)


@pytest.fixture
def machine(transactional_db):
    machine = Machine()
    signals.job_failed.connect(machine.on_job_failed)
    logging.disable()  # Thousands of tracebacks would bury the steps.
    yield machine
    logging.disable(logging.NOTSET)
    signals.job_failed.disconnect(machine.on_job_failed)


def seeds():
    if seed := os.environ.get("LIFECYCLE_SEED"):
        yield int(seed)
    elif seconds := os.environ.get("LIFECYCLE_SECONDS"):
        until = time.monotonic() + float(seconds)
        while time.monotonic() < until:
            yield random.getrandbits(32)
    else:
        yield from QUICK_SEEDS


def play(machine, seeds):
    for seed in seeds:
        machine.play(seed, STEPS)


def test_the_table_and_the_signals_follow_the_model(machine):
    play(machine, seeds())


def merge_without_checking_claims(patch):
    patch.setattr(merge, "_lock_held", lambda db, claims: {(c.id, c.token) for c in claims})


def decide_again_when_recording(patch, fail=finish.fail):
    def fail_if_cancelled(db, job, failure, delay, **options):
        fail(db, job, failure, None if job.cancelled else delay, **options)

    patch.setattr(finish, "fail", fail_if_cancelled)


def skip_on_failure_after_a_cancel(patch, follow=aftermath.enqueue_on_failure):
    def follow_unless_cancelled(db, job, failure):
        if not failure.error.endswith("Cancelled"):
            follow(db, job, failure)

    patch.setattr(aftermath, "enqueue_on_failure", follow_unless_cancelled)


def end_a_batch_whose_last_members_are_running(patch):
    patch.setattr(settling, "_PENDING", ["waiting"])


def leave_a_batch_failed_after_a_retry(patch):
    patch.setattr(settling, "reopen", lambda db, batch_id: None)


@pytest.mark.parametrize(
    "fault",
    [
        merge_without_checking_claims,
        decide_again_when_recording,
        skip_on_failure_after_a_cancel,
        end_a_batch_whose_last_members_are_running,
        leave_a_batch_failed_after_a_retry,
    ],
)
@pytest.mark.once
def test_the_quick_seeds_find_a_planted_fault(machine, monkeypatch, fault):
    """If a new step makes this fail, the mix has become too thin: add seeds or change weights."""
    fault(monkeypatch)
    with pytest.raises(AssertionError):
        play(machine, QUICK_SEEDS)
