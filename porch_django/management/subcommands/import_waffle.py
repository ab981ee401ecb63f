import re
from argparse import ArgumentParser
from typing import Any

from django.apps import apps
from django.core.management import BaseCommand, CommandError
from django.db import DatabaseError

from porch_django.flags import catalog, registry
from porch_django.management import preflight, terminal

HELP = "Copy django-waffle's switches and flags. Flags that are here already stay as they are."


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--dry-run", action="store_true", help="Report, and change nothing.")


def handle(command: BaseCommand, **options: Any) -> None:
    if not apps.is_installed("waffle"):
        raise CommandError('There is nothing to copy from. Add "waffle" to INSTALLED_APPS.')
    preflight.require_tables()
    try:
        _import(command, options["dry_run"])
    except DatabaseError as error:
        raise CommandError(f"The database refused: {terminal.one_line(error)}") from None


def _import(command: BaseCommand, dry_run: bool) -> None:
    from porch_django.flags import from_waffle  # noqa: PLC0415 (it needs django-waffle)

    def say(line: str) -> None:
        command.stdout.write(terminal.printable(line))

    copies, made, segments = from_waffle.plan(), 0, dict[str, str]()
    for copy in copies:
        there = from_waffle.store(copy, "porch import-waffle", dry_run=dry_run)
        outcome = catalog.summarize(copy.state)
        if there is None:
            made += 1
        elif there == copy.state:
            outcome = "here already"
        else:
            outcome = f"skipped. It is {catalog.summarize(there)} here, and in waffle {outcome}"
        say(f"{copy.kind} {copy.source!r} -> {copy.name}: {outcome}")
        for note in copy.notes:
            say(f"  {note}")
        segments |= copy.segments
    for line in from_waffle.left_behind():
        say(line)
    say(f"{'Would copy' if dry_run else 'Copied'} {made} of {len(copies)}.")
    if missing := sorted(segments.keys() - registry.segments.keys()):
        command.stdout.write(
            "\nThese segments match nobody until you put them in an app's flags.py:\n\n"
            "from porch_django import flags\n"
        )
        for name in missing:
            function = re.sub(r"\W", "_", name)
            command.stdout.write(
                f'\n\n@flags.segment("{name}")\ndef {function}(user):\n    return {segments[name]}'
            )
