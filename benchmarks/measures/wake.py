"""How long an idle worker in another process takes to start a new job."""

import random
import statistics
import time

from benchmarks import systems
from benchmarks.measures import Figures
from benchmarks.workers import Worker

_WARM_UP = 5


def latency(size: int) -> Figures:
    """Timed from the call, commit included: a handler may well start before the call returns."""
    queue, gaps, waits = systems.current(), random.Random(0), []
    with Worker(queue.worker("noop")) as worker:
        for n in range(_WARM_UP + size):
            began = time.monotonic()
            queue.enqueue("noop", n)
            waits.append((worker.wait_for_job(n) - began) * 1000)
            time.sleep(gaps.uniform(0.01, 0.03))
        worker.wait_until(lambda: not queue.pending(), "the jobs to be recorded as finished")
    return {"median": statistics.median(waits[_WARM_UP:]), "worst": max(waits[_WARM_UP:])}
