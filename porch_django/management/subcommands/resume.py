from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand, CommandError

from porch_django.management import preflight, selection, spelling
from porch_django.monitoring.diagnosis import Diagnosis
from porch_django.queue.lifecycle import actions

HELP = "Let paused queues start jobs again."


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("queues", nargs="*", metavar="QUEUE")


def handle(command: BaseCommand, **options: Any) -> None:
    queues = selection.queues(options["queues"])
    preflight.require_tables()
    for queue, meant in spelling.unknown(queues).items():
        if meant in Diagnosis.take().paused:
            raise CommandError(
                f"There is no queue {queue!r}. Did you mean {meant!r}? Nothing was resumed."
            )
    for queue in queues:
        resumed = actions.resume(queue)
        command.stdout.write(f"Resumed {queue}." if resumed else f"{queue} was not paused.")
    if paused := Diagnosis.take().paused:
        command.stdout.write(f"Still paused: {', '.join(sorted(paused))}.")
