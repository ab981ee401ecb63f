from argparse import ArgumentParser
from typing import Any

from django.core.management.base import BaseCommand

from porch_django.management import selection, terminal
from porch_django.queue.lifecycle import actions

HELP = "Run jobs again now, with their attempts and crashes reset."


def add_arguments(parser: ArgumentParser) -> None:
    selection.add_arguments(parser)


def handle(command: BaseCommand, **options: Any) -> None:
    command.stdout.write(f"Retried {terminal.jobs(actions.retry(selection.chosen(options)))}.")
