from argparse import ArgumentParser
from contextlib import suppress
from typing import Any

from django.core.management.base import BaseCommand
from django.db import OperationalError


def refuse_briefly(parser: ArgumentParser) -> None:
    """argparse puts a screenful of usage before an error. This leaves the one line that matters."""
    parser.print_usage = lambda file=None: None  # type: ignore[method-assign]


class PatientCommand(BaseCommand):
    """A command that deals with a database outage by itself."""

    def check(self, *args: Any, **kwargs: Any) -> None:
        # On MySQL, Django's own checks of some fields connect.
        with suppress(OperationalError):
            super().check(*args, **kwargs)
