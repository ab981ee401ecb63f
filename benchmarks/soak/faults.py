"""Dealing faults at random. Those of different hosts, and of the database, overlap."""

import random
import sched
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from benchmarks.soak.hosts import Host
from benchmarks.soak.server import Server

LEASE = 4
_LONGEST = 3 * LEASE
_QUIET = 20  # The mean wait, in seconds, between the faults of a host.

Action = Callable[[], object]


@dataclass
class History:
    faults: Counter[str] = field(default_factory=Counter)
    crashes: list[tuple[float, float]] = field(default_factory=list)  # The database's: from, to.
    megabytes: list[float] = field(default_factory=list)  # Of the runner that is never killed.


def _choices(host: Host) -> dict[str, tuple[Action, Action | None]]:
    """What begins each fault, and what ends it."""
    lasting = {"freeze": (host.freeze, host.thaw), "partition": (host.unplug, host.plug)}
    sudden = {"deploy": host.deploy, "kill": host.kill_runner, "reboot": host.reboot}
    return {**lasting, **{name: (begin, None) for name, begin in sudden.items() if host.mortal}}


def deal(hosts: list[Host], server: Server, seed: int, seconds: float) -> History:
    dice, plan, history = random.Random(seed), sched.scheduler(), History()
    for host in hosts:
        at = 0.0
        while (at := at + 2 + dice.expovariate(1 / _QUIET)) < seconds:
            name, (begin, end) = dice.choice([*_choices(host).items()])
            history.faults[name] += 1
            plan.enter(at, 0, begin)
            if end:
                plan.enter(at := at + dice.uniform(0, _LONGEST), 0, end)

    def crash() -> None:
        began = time.time()
        server.crash()
        history.crashes.append((began, time.time()))

    plan.enter(seconds * 0.3, 0, server.restart)
    plan.enter(seconds * 0.6, 0, crash)
    history.faults.update(["database restart", "database crash"])
    for n in range(1, 101):
        plan.enter(seconds * n / 100, 0, lambda: history.megabytes.append(hosts[0].megabytes()))
    plan.run()
    return history
