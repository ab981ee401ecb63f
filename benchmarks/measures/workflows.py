"""Work that is bigger than one job: batches and steps."""

import os
import statistics
import time
import timeit
from typing import cast

from benchmarks import systems, workers
from benchmarks.measures import Figures
from benchmarks.measures.drains import analyze, time_drain
from benchmarks.project import ledger
from benchmarks.workers import Worker


def join(size: int) -> Figures:
    """From the call that creates the members to the start of their callback, on a warm worker."""
    queue = cast(systems.Joins, systems.current())
    with Worker(queue.worker("noop")) as worker:
        queue.enqueue("noop", size + 1)
        worker.wait_for_job(size + 1)
        began = time.monotonic()
        queue.join(size)
        ended = worker.wait_for_job(size)
    if not all(0 < start < ended for start in ledger.starts[:size]):
        raise RuntimeError("The callback started before a member.")
    return {"rate": size / (ended - began), "seconds": ended - began}


def drain_members(size: int) -> Figures:
    queue = cast(systems.Joins, systems.current())
    queue.join(size)
    analyze()
    with Worker(queue.worker("noop")) as worker:
        return {
            "rate": time_drain(worker, size, lambda: queue.pending() or not ledger.starts[size])
        }


def drain_steps(size: int, each: int) -> Figures:
    """No-op steps a second, in jobs that have `each` of them."""
    queue, count = cast(systems.HasSteps, systems.current()), max(size // each, 1)
    queue.fill_with_steps(count, each)
    analyze()
    with Worker(queue.worker("stepped")) as worker:
        return {"rate": time_drain(worker, count * each, queue.pending)}


def large_batch(size: int) -> Figures:
    """The time and peak memory of creating it, and the median time of its status."""
    from benchmarks.systems import porch  # noqa: PLC0415 (the peers don't install porch's app)

    began = time.monotonic()
    batch = porch.join(size)
    seconds = time.monotonic() - began
    analyze()
    if (pending := batch.status().pending) != size:
        raise RuntimeError(f"Expected {size} members, and found {pending}.")
    return {
        "seconds": seconds,
        "memory": workers.status(os.getpid(), "VmHWM") / 1024,
        "median": statistics.median(timeit.repeat(batch.status, number=1, repeat=3)) * 1000,
    }
