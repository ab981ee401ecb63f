from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand, CommandError

from porch_django.management import preflight, selection, spelling
from porch_django.queue.lifecycle import actions

HELP = "Start no more jobs of these queues, on any runner, until they are resumed."


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("queues", nargs="*", metavar="QUEUE")
    parser.add_argument(
        "--create", action="store_true", help="Pause a new queue whose name is close to another."
    )


def handle(command: BaseCommand, **options: Any) -> None:
    queues = selection.queues(options["queues"])
    preflight.require_tables()
    unknown = {} if options["create"] else spelling.unknown(queues)
    for queue, meant in unknown.items():
        if meant:
            raise CommandError(
                f"There is no queue {queue!r}. Did you mean {meant!r}? Nothing was paused. "
                "To pause a new queue, add --create."
            )
    for queue in queues:
        paused = actions.pause(queue)
        command.stdout.write(f"Paused {queue}." if paused else f"{queue} was paused already.")
        if queue in unknown:
            command.stderr.write(f"No job or handler uses {queue}. Check its spelling.")
