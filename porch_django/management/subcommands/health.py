import socket
from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand, CommandError
from django.db import Error

from porch_django.management import terminal
from porch_django.monitoring import stalls, wording
from porch_django.monitoring.diagnosis import Diagnosis
from porch_django.support.threads import in_thread

HELP = "Exit 1 unless the database answers and a runner is live and not stalled."

# Leaves two of the promised five seconds for Python and Django to start.
_PATIENCE_SECONDS = 3


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--local",
        action="store_true",
        help="Ask only about this host, as a container's probe does.",
    )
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
    where = ""
    if options["local"]:
        host = socket.gethostname()[:255]
        runners = [runner for runner in diagnosis.runners if runner.host == host]
        diagnosis, where = Diagnosis(diagnosis.now, runners, diagnosis.paused), f" on {host}"
    _report(command, diagnosis, where)


def _report(command: BaseCommand, diagnosis: Diagnosis, where: str) -> None:
    stalled = [terminal.one_line(stalls.explain(runner)) for runner in diagnosis.stalled]
    if working := len(diagnosis.live) - len(stalled):
        command.stdout.write("\n".join([f"Healthy. Live runners{where}: {working}.", *stalled]))
    elif stalled:
        raise CommandError("\n".join([f"Every runner{where} is stalled.", *stalled]))
    elif diagnosis.runners:
        last = wording.relative(max(runner.beat_at for runner in diagnosis.runners), diagnosis.now)
        raise CommandError(f"No runner is live{where}. The last heartbeat was {last}.")
    else:
        raise CommandError(f"No runner is live{where}. Start one with: manage.py runjobs")
