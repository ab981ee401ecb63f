from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand

from porch_django.management import preflight, selection
from porch_django.queue import overview
from porch_django.queue.diagnosis import all_jobs, in_queues
from porch_django.queue.transitions import actions

HELP = "Start no more jobs of these queues, on any runner, until they are resumed."


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("queues", nargs="*", metavar="QUEUE")


def handle(command: BaseCommand, **options: Any) -> None:
    queues = selection.queues(options["queues"])
    preflight.require_tables()
    known = {"default", *overview.known_queues()}
    for queue in queues:
        paused = actions.pause(queue)
        command.stdout.write(f"Paused {queue}." if paused else f"{queue} was paused already.")
        if queue not in known and not all_jobs().filter(in_queues([queue])).exists():
            command.stderr.write(f"No job or handler uses {queue}. Check its spelling.")
