import os
import signal
import time

from porch_django.jobs import GiveUp, current, job
from porch_django.models import Job
from porch_django.queue.batches import settling
from tests.app.models import Note
from tests.faults.app.journal import record


@job("branch", atomic=True, backoff=0.05, max_attempts=100)
def branch(name, depth):
    """A tree of members, each of which writes its name."""
    if depth:
        current().batch.add(branch.prepare(f"{name}.{n}", depth - 1) for n in range(2))
    Note.objects.create(text=name)


@job("leaf", backoff=0.05, max_attempts=100)
def leaf(broken):
    time.sleep(0.02)
    if broken:
        raise GiveUp


@job("report", atomic=True, backoff=0.05, max_attempts=100)
def report(name, word):
    left = Job.objects.filter(batch_id=current().batch.id).exclude(state="failed").count()
    written = Note.objects.filter(text__startswith=f"{name}.").count()
    Note.objects.create(text=f"{word} of {name}, with {written} written and {left} left")


@job("doom_the_settling")
def doom_the_settling(name):
    """The process dies as soon as it has called this function of `settling`."""
    real = getattr(settling, name)

    def call_and_die(*args):
        real(*args)
        record("killed", name)
        os.kill(os.getpid(), signal.SIGKILL)

    setattr(settling, name, call_and_die)
