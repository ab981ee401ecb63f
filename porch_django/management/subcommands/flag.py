import getpass
from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand, CommandError

from porch_django import flags
from porch_django.flags import catalog
from porch_django.models.flag_state import clean_name, clean_percent

HELP = "List the flags, show one, or set one."

_SWITCH = {
    **dict.fromkeys(["on", "true", "yes", "1"], True),
    **dict.fromkeys(["off", "false", "no", "0"], False),
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", help="The flag. Leave it out to list them all.")
    parser.add_argument(
        "value", nargs="*", help="on or off, which keep any rollout, or a percentage such as 25%%."
    )


def handle(command: BaseCommand, **options: Any) -> None:
    if options["name"] is None:
        found = catalog.entries()
    else:
        try:
            name = clean_name(options["name"])
            if options["value"]:
                _set(name, " ".join(options["value"]).strip())
        except ValueError as error:
            raise CommandError(error) from None
        found = [catalog.entry(name)]
        if not (found[0].row or found[0].declared):
            raise CommandError(
                f"There is no flag {name!r}. Add on, off or a percentage to make it."
            )
    width = max((len(entry.name) for entry in found), default=0)
    for entry in found:
        note = "" if entry.declared else "  [not declared in code]"
        command.stdout.write(f"{entry.name:{width}}  {entry.summary}{note}")
    if not found:
        command.stdout.write("There are no flags yet.")


def _set(name: str, value: str) -> None:
    if value.lower() in _SWITCH:
        flags.set(name, _SWITCH[value.lower()], by=_author())
    elif value.endswith("%"):
        flags.set(name, True, percent=clean_percent(value), by=_author())
    else:
        raise ValueError(f"Can't set a flag to {value!r}. Use on, off or a percentage such as 25%.")


def _author() -> str:
    try:
        return f"{getpass.getuser()} (shell)"
    except (KeyError, OSError):  # A container's user may have no name.
        return "(shell)"
