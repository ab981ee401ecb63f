"""What a porch runner costs while it has nothing that it can run."""

import time

from benchmarks.measures import Figures
from benchmarks.measures.drains import analyze
from benchmarks.systems import porch
from benchmarks.workers import Worker
from porch_django.models import Job

_SETTLE_SECONDS = 7  # A runner writes its count of finished jobs up to 6 s after the last.


def empty_queue(seconds: float) -> Figures:
    porch.enqueue("noop", 0)
    with Worker(porch.worker("noop"), log_queries=True) as worker:
        worker.wait_for_job(0)
        time.sleep(_SETTLE_SECONDS)
        return {"queries": worker.queries_a_minute(seconds), "memory": worker.megabytes("VmRSS")}


def held_behind_one_key(size: int, seconds: float) -> Figures:
    """One job that never ends fills its key's only slot, and `size` more wait for that slot."""
    porch.keyed.enqueue_many({"n": 0, "key": porch.STUCK_KEY} for _ in range(size + 1))
    analyze()
    unsorted = Job.objects.filter(state="waiting", limit_id=0)
    with Worker(porch.worker("keyed"), log_queries=True) as worker:
        began = worker.wait_for_job(0)
        settled = worker.wait_until(lambda: not unsorted.exists(), "the runner to settle", 0.1)
        time.sleep(_SETTLE_SECONDS)
        queries = worker.queries_a_minute(seconds)
        waits = []
        for n in range(1, 21):
            asked = time.monotonic()
            porch.keyed.enqueue(n, f"key{n}")
            waits.append((worker.wait_for_job(n) - asked) * 1000)
    return {"settling": settled - began, "queries": queries, "worst": max(waits)}
