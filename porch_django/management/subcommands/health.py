from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand, CommandError
from django.db import Error

from porch_django.management import terminal
from porch_django.monitoring import wording
from porch_django.monitoring.diagnosis import Diagnosis
from porch_django.support.threads import in_thread

HELP = "Exit 1 unless the database answers and a runner's heartbeat is fresh."

# Leaves two of the promised five seconds for Python and Django to start.
_PATIENCE_SECONDS = 3


def add_arguments(parser: ArgumentParser) -> None:
    # Django's system checks may query the database, and would wait for ever on one that hangs.
    parser.set_defaults(skip_checks=True)


def handle(command: BaseCommand, **options: Any) -> None:
    try:
        diagnosis = in_thread(Diagnosis.take).result(_PATIENCE_SECONDS)
    except TimeoutError:
        raise CommandError(f"The database didn't answer in {_PATIENCE_SECONDS} s.") from None
    except Error as error:
        cause = terminal.one_line(error)
        raise CommandError(f"The database or porch's tables can't be read: {cause}") from None
    if diagnosis.live:
        command.stdout.write(f"Healthy. Live runners: {len(diagnosis.live)}.")
    elif diagnosis.runners:
        last = wording.relative(max(runner.beat_at for runner in diagnosis.runners), diagnosis.now)
        raise CommandError(f"No runner is live. The last heartbeat was {last}.")
    else:
        raise CommandError("No runner is live. Start one with: manage.py runjobs")
