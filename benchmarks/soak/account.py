"""Setting what was done against what was owed."""

from collections import Counter, defaultdict
from datetime import datetime
from pathlib import Path

from benchmarks.soak.faults import History
from benchmarks.soak.models import Effect, Order
from benchmarks.soak.work import SORTS
from porch_django.models import Batch, Job, Step

SCHEDULE = "schedule"
TICK_SECONDS = 2
_FLAT = 1.1

# What would be a broken promise. The account has a line for each, with its cases.
Breaches = dict[str, list[object]]


def unfinished() -> bool:
    running = Batch.objects.filter(state="running")
    return running.exists() or Job.objects.exclude(state="failed").exists()


def _effects(history: History) -> dict[str, Counter[str]]:
    began = dict(Order.objects.values_list("name", "began"))
    effects: dict[str, Counter[str]] = defaultdict(Counter)
    for order, what, at in Effect.objects.exclude(what="tick").values_list("order", "what", "at"):
        # The cache may lose, in the database's crash, what it held before.
        excused = what == "missed" and any(
            began[order] < to and at > t for t, to in history.crashes
        )
        effects[order]["done" if excused else what] += 1
    return effects


def of_orders(history: History, promises: Path) -> tuple[Breaches, str]:
    effects, orders = _effects(history), dict(Order.objects.values_list("name", "sort"))
    owed = [(name, what, SORTS[s].once) for name, s in orders.items() for what in SORTS[s].effects]
    left = Job.objects.values("kind", "payload", "state", "errors")
    breaches: Breaches = {
        "sorts of order never placed": [*SORTS.keys() - orders.values()],
        "commits lost": [*{*promises.read_text().split()} - {*orders}],
        "effects lost": [(name, what) for name, what, _ in owed if not effects[name][what]],
        "atomic writes or callbacks doubled": [
            (name, what) for name, what, once in owed if once and effects[name][what] > 1
        ],
        "early callbacks, stale values or wrong flags": [
            (name, what)
            for name, sort in orders.items()
            for what in effects[name].keys() - SORTS[sort].effects
        ],
        "run despite a rollback": [*effects.keys() - orders],
        "failed unplanned": [*left.filter(state="failed").exclude(kind="doomed")],
        "stalled": [*left.exclude(state="failed"), *Batch.objects.exclude(state="succeeded")],
        "steps left behind": [*Step.objects.all()],
    }
    reruns = sum(max(effects[name][what] - 1, 0) for name, what, once in owed if not once)
    counts = ", ".join(f"{n:,} {sort}" for sort, n in sorted(Counter(orders.values()).items()))
    return breaches, f"{len(orders):,} orders: {counts}\nreruns of at-least-once jobs: {reruns}"


def of_ticks(first: datetime, seconds: float) -> tuple[Breaches, str]:
    """An outage may skip ticks, but none may come before its turn."""
    times = sorted(Effect.objects.filter(order=SCHEDULE).values_list("at", flat=True))
    turns = int(seconds / TICK_SECONDS)
    early = [at for n, at in enumerate(times) if at < first.timestamp() + n * TICK_SECONDS - 0.001]
    breaches: Breaches = {
        "ticks ahead of their turn": [*early],
        "most ticks missing": [len(times)] if len(times) < turns / 2 else [],
    }
    return breaches, f"ticks: {len(times):,} in {turns:,} turns"


def of_memory(history: History) -> tuple[Breaches, str]:
    """The first quarter is for warming up."""
    early, late = max(history.megabytes[25:50]), max(history.megabytes[75:])
    breaches: Breaches = {"memory growing": [late] if late > early * _FLAT else []}
    return breaches, f"memory: {early:.1f} MB in the second quarter, {late:.1f} MB in the last"


def unplanned_tracebacks(log: str) -> list[object]:
    """A handler's traceback goes to its row, so any in the log is a runner's own."""
    return [record for record in log.split(" porch ") if "Traceback" in record]
