from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand

from porch_django.management import preflight, selection
from porch_django.queue.diagnosis import Diagnosis
from porch_django.queue.transitions import actions

HELP = "Let paused queues start jobs again."


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("queues", nargs="*", metavar="QUEUE")


def handle(command: BaseCommand, **options: Any) -> None:
    queues = selection.queues(options["queues"])
    preflight.require_tables()
    for queue in queues:
        resumed = actions.resume(queue)
        command.stdout.write(f"Resumed {queue}." if resumed else f"{queue} was not paused.")
    if paused := Diagnosis.take().paused:
        command.stdout.write(f"Still paused: {', '.join(sorted(paused))}.")
