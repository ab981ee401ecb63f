"""Times porch and a peer in short alternating bursts, so that drift hits both alike."""

import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

from benchmarks.measures import Figures

Loop = Callable[[Sequence[str]], object]


def loop(statement: str, **names: Any) -> Loop:
    """Compiled in line, since a call around the statement would cost as much as some do."""
    exec(f"def loop(keys):\n for key in keys: {statement}", names)
    compiled: Loop = names["loop"]
    return compiled


def compare(
    label: str,
    ours: Loop,
    theirs: Loop,
    bursts: int,
    calls: int = 1000,
    before_each: Callable[[], object] = lambda: None,
) -> Figures:
    pairs = []
    for burst in range(bursts):
        before_each()
        keys = [f"key:{burst}:{n}" for n in range(calls)]
        pairs.append((_nanoseconds(ours, keys), _nanoseconds(theirs, keys)))
    return {
        f"{label}/porch": statistics.median(porch for porch, _ in pairs),
        f"{label}/peer": statistics.median(peer for _, peer in pairs),
        f"{label}/speed-up": statistics.median(peer / porch for porch, peer in pairs),
    }


def _nanoseconds(run: Loop, keys: Sequence[str]) -> float:
    began = time.perf_counter_ns()
    run(keys)
    return (time.perf_counter_ns() - began) / len(keys)
