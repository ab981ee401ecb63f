from argparse import Action, ArgumentError, ArgumentParser, Namespace
from contextlib import suppress
from typing import Any

from django.core.management.base import BaseCommand
from django.db import OperationalError


def configure(parser: ArgumentParser) -> None:
    """Give a parser porch's habits. Call it before adding arguments."""
    # argparse puts a screenful of usage before an error. This leaves the one line that matters.
    parser.print_usage = lambda file=None: None  # type: ignore[method-assign]
    parser.register("action", None, _Store)


class _Store(Action):
    """argparse keeps only the last of a repeated option. Here none is dropped.

    One that takes a list, as a metavar such as "a,b" shows, adds up. Any other is refused.
    """

    def __call__(
        self, parser: ArgumentParser, namespace: Namespace, value: Any, option: str | None = None
    ) -> None:
        earlier = getattr(namespace, self.dest, self.default)
        if earlier is not self.default and earlier != value:
            if "," not in str(self.metavar):
                raise ArgumentError(self, f"give it once, not as {earlier!r} and {value!r}")
            value = f"{earlier},{value}"
        setattr(namespace, self.dest, value)


class PatientCommand(BaseCommand):
    """A command that deals with a database outage by itself."""

    from_command_line = False

    def run_from_argv(self, argv: list[str]) -> None:
        self.from_command_line = True
        super().run_from_argv(argv)

    def check(self, *args: Any, **kwargs: Any) -> None:
        # On MySQL, Django's own checks of some fields connect.
        with suppress(OperationalError):
            super().check(*args, **kwargs)
