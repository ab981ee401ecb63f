"""The children's handlers. Tests enqueue them by name, so that no other test sees them."""

import multiprocessing
import os
import re
import signal
import sys
import time
from contextlib import suppress
from importlib import import_module

from django.conf import settings

from porch_django.db import dialects
from porch_django.jobs import Concurrency, GiveUp, Rate, current, job
from porch_django.queue.attempts import current_attempt
from porch_django.support import clock
from tests.app.models import Note
from tests.faults.app import lifecycle_jobs, process_jobs  # noqa: F401
from tests.faults.app.journal import is_open, record, wait_at


@job("write", atomic=True, max_attempts=1)
def write(name):
    Note.objects.create(text=name)


@job("write_with_retries", atomic=True, backoff=0.1, max_attempts=100)
def write_with_retries(name, seconds=0):
    Note.objects.create(text=name)
    time.sleep(seconds)


@job("keep", keep=True, backoff=600)
def keep(name):
    Note.objects.create(text=name)
    return name


@job("plain_write", max_attempts=1)
def plain_write(name, seconds=0):
    time.sleep(seconds)
    Note.objects.create(text=name)


@job("mark", max_attempts=1)
def mark(name, seconds=0):
    record("start", name)
    time.sleep(seconds)


@job("hold", max_attempts=1)
def hold(name, spin=False):
    """Runs until the test opens the gate of its name, or that of its process."""
    record("start", name)
    while not (is_open(name) or is_open(os.getpid())):
        if spin:
            for _ in range(1_000_000):
                pass
        else:
            time.sleep(0.01)
    record("end", name)


@job("hold_atomically", atomic=True, max_attempts=1)
def hold_atomically(name):
    Note.objects.create(text=os.getpid())
    hold(name)


@job("hold_a_slot", concurrency=Concurrency(1, key="{key}"), max_attempts=1)
def hold_a_slot(name, key):
    hold(name)


@job("ignore_timeout", timeout=0.2, max_attempts=1)
def ignore_timeout(name):
    hold(name)


@job("seize_interpreter", timeout=0.2, max_attempts=1)
def seize_interpreter(name):
    """No other Python thread runs during a match, and this one takes years."""
    record("start", name)
    wait_at(name)
    record("seized", name)
    re.match(r"(a+)+b", "a" * 100)


@job("seize_a_slot", concurrency=Concurrency(1))
def seize_a_slot(name):
    seize_interpreter(name)


@job("die", max_attempts=1)
def die(name):
    record("start", name)
    os.kill(os.getpid(), signal.SIGKILL)


@job("two_at_once", concurrency=Concurrency(2, key="{key}"))
def two_at_once(name, key):
    """The kernel keeps the count, since it frees the locks of a process that is killed."""
    fcntl = import_module("fcntl")  # Windows has none.
    for slot in range(2):
        with (settings.FOLDER / f"slot-{key}-{slot}").open("w") as file, suppress(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            record("slot", slot)
            mark(name, 0.03)
            return
    record("excess", name)


@job("ten_a_half_second", rate=Rate(10, per=0.5))
def ten_a_half_second(name):
    # The monotonic clock is the same in every process.
    record("paced", current_attempt.get().began)
    record("start", name)


@job("one_a_half_second", rate=Rate(1, per=0.5))
def one_a_half_second(name):
    ten_a_half_second(name)


@job("merged", unique="{key}", atomic=True, backoff=0)
def merged(key):
    Note.objects.create(text=f"merged {key}")


@job("fork_and_hold", max_attempts=1)
def fork_and_hold(name):
    if not os.fork():
        record("forked", name)
        wait_at("never")
    hold(name)


@job("fork_and_leave", atomic=True, max_attempts=1)
def fork_and_leave(name, how):
    Note.objects.create(text=name)
    if pid := os.fork():
        record("status", os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    elif how == "exit":
        sys.exit(7)
    elif how == "raise":
        raise RuntimeError("in the fork")


@job("fork_and_terminate", max_attempts=1)
def fork_and_terminate(name):
    helper = multiprocessing.get_context("fork").Process(target=wait_at, args=["never"])
    helper.start()
    helper.terminate()
    helper.join()
    record("status", helper.exitcode)


@job("return_a_megabyte", keep=True, max_attempts=1)
def return_a_megabyte(name):
    return "x" * 1_000_000


@job("fail", max_attempts=1)
def fail(name):
    raise ValueError(name)


@job("follow_up", queue="follow_ups")
def follow_up(name, route):
    pass


@job("doomed", max_attempts=2, backoff=0, retry_on=OSError, on_failure=follow_up)
def doomed(name, route):
    """Fails for good, in the way that `route` names."""
    if route == "crash":
        die(name)
    while route == "deaf" or (route in ("timeout", "cancel") and not current().cancelled):
        time.sleep(0.01)
    if error := {"attempts": OSError, "retry_on": ValueError, "give up": GiveUp}.get(route):
        raise error


for number in range(int(os.environ.get("FAULTS_KINDS", 0))):
    job(f"kind{number}")(lambda name: None)


def schedule(kind, cron):
    @job(kind, cron=cron, atomic=True)
    def tick():
        Note.objects.create(text=f"{kind} {clock.to_datetime(dialects.current().now()):%d %H}h")


if os.environ.get("FAULTS_CRON"):
    schedule("hourly", "30 * * * *")
    schedule("nightly", "30 2 * * *")
