import difflib
import getpass
from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand, CommandError
from django.db import DatabaseError

from porch_django import flags
from porch_django.flags import catalog
from porch_django.management import preflight, terminal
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
    try:
        if options["name"] is None:
            _show(command, catalog.entries())
        else:
            _handle_one(command, clean_name(options["name"]), options["value"])
    except ValueError as error:
        raise CommandError(error) from None
    except DatabaseError as error:
        # Only now, so that a pending migration never stands between a person and a kill switch.
        preflight.require_tables()
        raise CommandError(f"The database refused: {terminal.one_line(error)}") from None


def _handle_one(command: BaseCommand, name: str, words: list[str]) -> None:
    change = _parse(" ".join(words).strip()) if words else None
    known = [entry.name for entry in catalog.entries()]
    close = difflib.get_close_matches(name, known, n=1, cutoff=0.75)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    if change:
        flags.set(name, **change, by=_author())
    elif name not in known:
        raise ValueError(f"There is no flag {name!r}.{hint or ' Add on or off to make it.'}")
    _show(command, [catalog.entry(name)])
    if name not in known:
        command.stderr.write(f"There was no flag {name!r}, so this made it.{hint}")


def _parse(value: str) -> dict[str, Any]:
    first, _, rest = value.lower().partition(" ")
    if first in _SWITCH and not rest:
        return {"on": _SWITCH[first]}
    if value.endswith("%"):
        # "on 25%" and "off 25%" name both, but "1 %" is a percentage.
        both = first in _SWITCH and first.isalpha()
        on, share = (_SWITCH[first], rest) if both else (True, value)
        return {"on": on, "percent": clean_percent(share)}
    raise ValueError(f"Can't set a flag to {value!r}. Use on, off or a percentage such as 25%.")


def _show(command: BaseCommand, found: list[catalog.Entry]) -> None:
    width = max((len(entry.name) for entry in found), default=0)
    for entry in found:
        note = "" if entry.declared else "  [not declared in code]"
        line = f"{entry.name:{width}}  {entry.summary}{note}"
        if entry.misnamed:
            line = f"{entry.name!r} is not a valid name, so no code can read it. Delete its row."
        command.stdout.write(terminal.printable(line))
    if not found:
        command.stdout.write("There are no flags yet.")


def _author() -> str:
    try:
        return f"{getpass.getuser()} (shell)"
    except (KeyError, OSError):  # A container's user may have no name.
        return "(shell)"
