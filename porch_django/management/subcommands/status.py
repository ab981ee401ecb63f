import json
from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand

from porch_django.management import preflight, terminal
from porch_django.monitoring import counts, explanations, stalls, wording
from porch_django.monitoring.counts import STAGES
from porch_django.monitoring.diagnosis import STUCK
from porch_django.monitoring.schedules import StuckSchedules

HELP = "Show the queues, the runners and how many jobs are stuck."


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="For a monitoring script.")


def handle(command: BaseCommand, **options: Any) -> None:
    preflight.require_tables()
    found = counts.take()
    if options["json"]:
        command.stdout.write(json.dumps(_document(found), indent=2))
        return
    for show in (_show_stuck, _show_queues, _show_runners):
        show(command, found)


def _document(found: counts.Overview) -> dict[str, object]:
    """Scripts depend on these keys. Add to them, and never rename one."""
    diagnosis = found.diagnosis
    schedules = StuckSchedules.take(diagnosis)
    causes = {c.value: found.stuck[c].total() if c in found.stuck else 0 for c in STUCK}
    return {
        "stuck": {"total": found.stuck_count, **causes},
        "queues": [
            {
                "name": queue.name,
                "paused": queue.paused,
                **{stage: queue.jobs[stage] for stage in STAGES},
                "longest_wait_seconds": (queue.longest_wait_ms or 0) / 1000,
            }
            for queue in found.queues
        ],
        "runners": [
            {
                "host": runner.host,
                "pid": runner.pid,
                "state": diagnosis.health_of(runner),
                "stall": runner.stall if runner in diagnosis.stalled else None,
                "heartbeat_age_seconds": max(diagnosis.now - runner.beat_at, 0) / 1000,
                "threads": runner.threads,
                "queues": runner.queues,
                "running": found.claims[runner.pk].total(),
            }
            for runner in diagnosis.runners
        ],
        "schedule_faults": schedules.faults,
        "unknown_schedules": schedules.unknown_count,
    }


def _show_stuck(command: BaseCommand, found: counts.Overview) -> None:
    """The worst comes first: no runner or stalled ones, then schedules, then jobs."""
    troubles = [str(stalls.explain(runner)) for runner in found.diagnosis.stalled]
    if not found.diagnosis.live:
        troubles.append("No runner is live. Start one with: manage.py runjobs")
    troubles += StuckSchedules.take(found.diagnosis).lines()
    for trouble in troubles:
        command.stdout.write(terminal.one_line(trouble), command.style.ERROR)
    if not found.stuck:
        if not troubles:
            command.stdout.write("Nothing is stuck.", command.style.SUCCESS)
        return
    headline = f"{terminal.jobs(found.stuck_count)} stuck. For more, run: manage.py porch stuck"
    command.stdout.write(headline, command.style.ERROR)
    for cause, lanes in found.stuck.items():
        command.stdout.write(f"  {explanations.LABELS[cause]}: {lanes.total():,}")


def _show_queues(command: BaseCommand, found: counts.Overview) -> None:
    rows = [
        (
            f"{queue.name} (paused)" if queue.paused else queue.name,
            *(queue.jobs[stage] for stage in STAGES),
            "-" if queue.longest_wait_ms is None else wording.age(queue.longest_wait_ms),
        )
        for queue in found.queues
    ]
    if rows:
        command.stdout.write("")
        terminal.table(command, ["Queue", *map(str.capitalize, STAGES), "Longest wait"], rows)


def _show_runners(command: BaseCommand, found: counts.Overview) -> None:
    diagnosis = found.diagnosis
    rows = [
        (
            runner,
            diagnosis.health_of(runner),
            wording.relative(min(runner.beat_at, diagnosis.now), diagnosis.now),
            runner.threads,
            found.claims[runner.pk].total(),
            ",".join(runner.queues or ["all"]),
        )
        for runner in diagnosis.runners
    ]
    if rows:
        command.stdout.write("")
        heads = ["Runner", "State", "Heartbeat", "Threads", "Running", "Queues"]
        terminal.table(command, heads, rows)
