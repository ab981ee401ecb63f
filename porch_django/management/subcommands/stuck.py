from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand, CommandError

from porch_django.management import selection, terminal
from porch_django.monitoring import explanations, wording
from porch_django.monitoring.diagnosis import STUCK, Diagnosis
from porch_django.monitoring.explanations import Explanation
from porch_django.monitoring.schedules import StuckSchedules

HELP = "List stuck jobs by cause, and say what to do."

_MOST = 10_000


def add_arguments(parser: ArgumentParser) -> None:
    selection.add_filters(parser)
    parser.add_argument(
        "--limit", default="20", metavar="N", help="Jobs listed for each cause. Default: 20."
    )


def handle(command: BaseCommand, **options: Any) -> None:
    limit = str(options["limit"]).strip()
    if not (limit.isdecimal() and len(limit) < 10 and int(limit) <= _MOST):
        raise CommandError(f"--limit is a number from 0 to {_MOST}, not {limit[:50]!r}.")
    jobs = selection.filtered(options)
    diagnosis = Diagnosis.take()
    for line in StuckSchedules.take(diagnosis).lines():
        command.stdout.write(terminal.one_line(line), command.style.ERROR)
    by_cause = {cause: jobs.filter(diagnosis.conditions()[cause]) for cause in STUCK}
    counts = {cause: count for cause in STUCK if (count := by_cause[cause].count())}
    for cause, count in counts.items():
        command.stdout.write(
            f"{explanations.LABELS[cause]}: {terminal.jobs(count)}", command.style.ERROR
        )
        command.stdout.write(explanations.advice(cause, diagnosis))
        newest = explanations.examined(by_cause[cause], diagnosis).order_by("-pk")[: int(limit)]
        for job in newest:
            _show(command, Explanation.of(job))
        if count > int(limit):
            command.stdout.write(f"  and {count - int(limit):,} more")
        command.stdout.write("")
    command.stdout.write(f"{terminal.jobs(sum(counts.values()))} stuck.")


def _show(command: BaseCommand, explanation: Explanation) -> None:
    lines = [
        f"  {explanation.name} in {explanation.job.queue}  {explanation.call}",
        f"    {explanation.reason}",
    ]
    if failure := explanation.last_failure:
        lines.append(f"    {wording.shortened(str(failure), 200)}")
    for line in lines:
        command.stdout.write(terminal.printable(line.rstrip()))
