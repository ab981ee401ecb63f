from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand

from porch_django.management import selection, terminal
from porch_django.queue.lifecycle import actions

HELP = "Ask running jobs to stop. They end as failed, and are not retried."


def add_arguments(parser: ArgumentParser) -> None:
    selection.add_arguments(parser, running=True)


def handle(command: BaseCommand, **options: Any) -> None:
    count = actions.cancel(selection.chosen(options))
    command.stdout.write(f"Asked {terminal.jobs(count)} to stop.")
