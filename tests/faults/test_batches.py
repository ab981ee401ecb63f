"""Batches under kills and freezes. `BATCH_FAULTS=n` deals that many random ones."""

import itertools
import json
import os
import random
import signal
from collections import Counter

import pytest

from porch_django.db.rows import NewJob
from porch_django.jobs import Batch, BatchStatus, PreparedJob
from porch_django.models import Job
from tests.faults.site import beating, freeze, let_pass, notes
from tests.waiting import wait_for

pytestmark = pytest.mark.slow

LEASE = 1.5
OPTIONS = {"env": {"FAULTS_APPS": "tests.faults.batch_app"}, "LEASE": LEASE, "POLL_INTERVAL": 0.2}


def prepared(kind, **arguments):
    return PreparedJob(NewJob(kind, json.dumps(arguments)))


def create(name, members):
    success, failure = (prepared("report", name=name, word=w) for w in ("success", "failure"))
    return Batch.create(name, members, on_success=success, on_failure=failure)


def all_ended(batches):
    pending = Job.objects.exclude(state="failed")
    return all(batch.status().state != "running" for batch in batches) and not pending.exists()


@pytest.mark.parametrize("dying_after", ["_liveliest", "end"])
def test_a_runner_that_dies_as_it_ends_a_batch_loses_no_callback(site, dying_after):
    batch = create("a", [prepared("doom_the_settling", name=dying_after)])
    assert site.runner(**OPTIONS).wait() == -signal.SIGKILL
    assert batch.status() == BatchStatus("running", 1, 0, 1, 0, 0)
    assert not Job.objects.exists()
    site.runner(**OPTIONS)
    wait_for(lambda: all_ended([batch]), what="the callback")
    assert notes() == {"success of a, with 0 written and 0 left": 1}


def test_each_callback_comes_once_and_last_under_random_kills_and_freezes(site):
    dice, names = random.Random(19), map("b{}".format, itertools.count())
    runners = [site.runner("--threads", 3, **OPTIONS) for _ in range(3)]
    batches, expected = {}, Counter()

    def create_some():
        for name in itertools.islice(names, 8):
            broken = dice.random() < 0.3
            tree, leaf = (
                prepared("branch", name=f"{name}.", depth=2),
                prepared("leaf", broken=broken),
            )
            status = BatchStatus("failed" if broken else "succeeded", 8, 0, 8 - broken, broken, 0)
            batches[create(name, [tree, leaf])] = status
            word = "failure" if broken else "success"
            expected[f"{word} of {name}, with 7 written and 0 left"] += 1

    for turn in range(int(os.environ.get("BATCH_FAULTS", 6))):
        beating(*runners)
        create_some()
        let_pass(dice.uniform(0, 0.2))
        victim = runners.pop(dice.randrange(len(runners)))
        if turn % 3 == 2:
            freeze(victim)
            let_pass(dice.uniform(1, 2) * LEASE)
            victim.signal(signal.SIGCONT)
            runners.append(victim)
        else:
            victim.kill()
            runners.append(site.runner("--threads", 3, **OPTIONS))

    wait_for(lambda: all_ended(batches), 120, "every batch to end")
    assert {batch: batch.status() for batch in batches} == batches
    written = notes()
    assert Counter({text: n for text, n in written.items() if " of " in text}) == expected
    assert (len(written), set(written.values())) == (8 * len(batches), {1})
