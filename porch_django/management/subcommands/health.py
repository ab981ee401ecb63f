import threading
from argparse import ArgumentParser
from concurrent.futures import Future
from typing import Any

from django.core.management.base import BaseCommand, CommandError
from django.db import Error, connections

from porch_django.management import terminal
from porch_django.queue import wording
from porch_django.queue.diagnosis import Diagnosis

HELP = "Exit 1 unless the database answers and a runner's heartbeat is fresh."

# Leaves two of the promised five seconds for Python and Django to start.
_PATIENCE_SECONDS = 3


def add_arguments(parser: ArgumentParser) -> None:
    # Django's system checks may query the database, and would wait for ever on one that hangs.
    parser.set_defaults(skip_checks=True)


def handle(command: BaseCommand, **options: Any) -> None:
    answer: Future[Diagnosis] = Future()
    # A daemon, since no driver's call can be interrupted and the process must exit regardless.
    threading.Thread(target=_ask, args=[answer], name="porch-health", daemon=True).start()
    try:
        diagnosis = answer.result(_PATIENCE_SECONDS)
    except TimeoutError:
        raise CommandError(f"The database didn't answer in {_PATIENCE_SECONDS} s.") from None
    except Error as error:
        cause = terminal.printable(" ".join(str(error).split()))
        raise CommandError(f"The database or porch's tables can't be read: {cause}") from None
    if diagnosis.live:
        command.stdout.write(f"Healthy. Live runners: {len(diagnosis.live)}.")
    elif diagnosis.runners:
        last = wording.relative(max(runner.beat_at for runner in diagnosis.runners), diagnosis.now)
        raise CommandError(f"No runner is live. The last heartbeat was {last}.")
    else:
        raise CommandError("No runner is live. Start one with: manage.py runjobs")


def _ask(answer: Future[Diagnosis]) -> None:
    try:
        try:
            diagnosis = Diagnosis.take()
        finally:
            connections.close_all()
    except Exception as error:
        answer.set_exception(error)
    else:
        answer.set_result(diagnosis)
