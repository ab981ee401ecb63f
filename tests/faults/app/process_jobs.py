"""Handlers that depend on the process that they run in."""

import asyncio
import atexit
import logging
import multiprocessing
import os
import random
import shutil
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from logging.handlers import QueueHandler, QueueListener
from queue import Queue

from django.conf import settings
from django.db import connection

from porch_django.jobs import Concurrency, job
from tests.app.models import Note
from tests.faults.app.journal import is_open, record, wait_at
from tests.processes import is_running

_generator = random.Random()  # Seeded at import, as numpy's is.
_logger = logging.getLogger("queued")
if os.environ.get("FAULTS_QUEUED_LOG"):
    _logger.addHandler(QueueHandler(_records := Queue()))
    QueueListener(_records, logging.StreamHandler()).start()


@job("use_module_state")
def use_module_state(name):
    record("drew", _generator.random())
    _logger.warning("Logged by %s", name)
    atexit.register(record, "exited", name)
    wait_at(name)


@job("describe_process")
def describe_process(name):

    record("process", {"xoptions": sys._xoptions, "flavour": getattr(settings, "FLAVOUR", None)})


@job("talk")
def talk(name):
    print(f"Printed by {name}")
    wait_at(name)


@job("debug")
def debug(name):
    breakpoint()


def _run_sleeper(name, **popen):
    """Records whether an earlier attempt's is still there."""
    earlier = settings.FOLDER / f"sleeper-{name}"
    record("overlap", earlier.exists() and is_running(int(earlier.read_text())))
    sleeper = subprocess.Popen(["sleep", "600"], **popen)
    earlier.write_text(str(sleeper.pid))
    record("sleeper", sleeper.pid)
    return sleeper.wait()


@job("sleeper_past_timeout", timeout=0.2, backoff=0, max_attempts=2, concurrency=Concurrency(1))
def sleeper_past_timeout(name):
    _run_sleeper(name, process_group=0)  # As the `timeout` command does.


@job("sleeper", max_attempts=1)
def sleeper(name, checked=False):
    if not is_open(name) and (status := _run_sleeper(name)):
        raise subprocess.CalledProcessError(status, "sleep") if checked else RuntimeError(status)


@job("async_sleeper", max_attempts=1)
async def async_sleeper(name):
    await asyncio.to_thread(sleeper, name)


@job("fail_at_gate", max_attempts=1)
def fail_at_gate(name):
    record("start", name)
    wait_at(name)
    raise RuntimeError("by itself")


@job("hop", max_attempts=1)
async def hop(name):
    """It needs a thread pool again and again, until the test opens the gate."""
    record("start", name)
    while not is_open("hops"):
        await asyncio.to_thread(time.sleep, 0.02)


def _fork_pool():
    return ProcessPoolExecutor(1, multiprocessing.get_context("fork"))


@job("pool_in_transaction", atomic=True, max_attempts=1)
def pool_in_transaction(name):
    Note.objects.filter(text=name).update(text=os.getpid())
    with _fork_pool() as pool:
        record("forked", pool.submit(os.getpid).result())
        wait_at(name)


def _count_notes():
    try:
        return Note.objects.count()
    finally:
        connection.close()


@job("query_in_fork", atomic=True, max_attempts=1)
def query_in_fork(name):
    Note.objects.create(text=name)
    with _fork_pool() as pool:
        record("counted", pool.submit(_count_notes).result())


@job("copy_database", max_attempts=1)
def copy_database(name):
    for suffix in ("", "-wal", "-shm"):
        shutil.copy(connection.settings_dict["NAME"] + suffix, settings.FOLDER / f"copy{suffix}")
    record("start", name)
