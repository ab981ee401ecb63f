from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand, CommandError

from porch_django.management import selection, terminal
from porch_django.queue.lifecycle import actions

HELP = "Delete failed or waiting jobs for good."


def add_arguments(parser: ArgumentParser) -> None:
    selection.add_arguments(parser)
    parser.add_argument(
        "--noinput", "--no-input", action="store_false", dest="interactive", help="Don't ask first."
    )


def handle(command: BaseCommand, **options: Any) -> None:
    jobs = selection.chosen(options)
    asked = actions.listing(jobs, actions.IDLE)
    count = sum(map(len, asked.values()))
    if count and options["interactive"]:
        try:
            answer = input(f"Delete {terminal.jobs(count)} for good? [y/N] ")
        except EOFError:
            raise CommandError("Nobody answered. To discard unasked, add --noinput.") from None
        if answer.strip().lower() not in ("y", "yes"):
            raise CommandError("Nothing was discarded.")
    count = actions.discard(jobs, asked)
    command.stdout.write(f"Discarded {terminal.jobs(count)}.")
