from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand, CommandError
from django.db.models import Count, Max

from porch_django.management import selection, terminal
from porch_django.queue.transitions import actions

HELP = "Delete failed or waiting jobs for good."


def add_arguments(parser: ArgumentParser) -> None:
    selection.add_arguments(parser)
    parser.add_argument(
        "--noinput", "--no-input", action="store_false", dest="interactive", help="Don't ask first."
    )


def handle(command: BaseCommand, **options: Any) -> None:
    jobs = selection.chosen(options)
    found = jobs.aggregate(count=Count("*"), newest=Max("pk"))
    if found["count"] and options["interactive"]:
        try:
            answer = input(f"Delete {terminal.jobs(found['count'])} for good? [y/N] ")
        except EOFError:
            raise CommandError("Nobody answered. To discard unasked, add --noinput.") from None
        if answer.strip().lower() not in ("y", "yes"):
            raise CommandError("Nothing was discarded.")
    # The answer covers only the jobs that the question did, not those enqueued since.
    count = actions.discard(jobs.filter(pk__lte=found["newest"] or 0))
    command.stdout.write(f"Discarded {terminal.jobs(count)}.")
