"""One soak, from its first order to its account. Django is set up, and the database is up."""

import time
from pathlib import Path

from django.core.management import call_command
from django.db import connection

from benchmarks.soak import account, faults, jobs
from benchmarks.soak.hosts import Host
from benchmarks.soak.network import Network
from benchmarks.soak.server import Server
from porch_django import schedules
from tests.processes import Children

_DRAIN_SECONDS = 180


def soak(network: Network, server: Server, folder: Path, seed: int, seconds: float) -> bool:
    call_command("migrate", run_syncdb=True, verbosity=0)
    name = account.SCHEDULE
    schedules.set(name, jobs.tick.prepare(name), every=account.TICK_SECONDS)
    schedule, began = schedules.get(name), time.time()
    assert schedule and schedule.next_at
    connection.close()
    with Children(folder, quiet=True) as children:
        count = len(network.hosts)
        hosts = [Host(n, network, children, folder, began + seconds) for n in range(count)]
        history = faults.deal(hosts, server, seed, seconds)
        crashed: list[object] = [host.web.log for host in hosts if host.web.wait(_DRAIN_SECONDS)]
        schedules.delete(name)
        ticking = time.time() - began
        deadline = time.monotonic() + _DRAIN_SECONDS
        while account.unfinished() and time.monotonic() < deadline:
            time.sleep(0.5)
        crashed += [host.runner.log[-2000:] for host in hosts if not host.runner.alive]
        log = "".join(child.log for child in children.started)

    print("faults:", ", ".join(f"{n} {fault}" for fault, n in sorted(history.faults.items())))
    print("takeovers:", log.count("Took over"))
    breaches: account.Breaches = {
        "processes that ended unasked": crashed,
        "runners' own errors": account.unplanned_tracebacks(log),
    }
    for found, summary in (
        account.of_orders(history, folder / "promises"),
        account.of_ticks(schedule.next_at, ticking),
        account.of_memory(history),
    ):
        print(summary)
        breaches |= found
    for promise, cases in breaches.items():
        print(f"{promise}: {len(cases)}", *(str(case)[:3000] for case in cases[:3]), sep="\n    ")
    return not any(breaches.values())
