import difflib
import getpass
from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand, CommandError
from django.db import DatabaseError

from porch_django.flags import catalog, changes
from porch_django.management import preflight, terminal
from porch_django.values.flag_state import clean_name, clean_percent

HELP = "List the flags, show one, or set one."

# No digits: "1" may be meant as 1%.
_SWITCH = {"on": 1, "true": 1, "yes": 1, "off": 0, "false": 0, "no": 0}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", help="The flag. Leave it out to list them all.")
    parser.add_argument(
        "value", nargs="*", help="on or off, which keep any rollout, or a percentage such as 25%%."
    )
    parser.add_argument(
        "--create", action="store_true", help="Make the flag even if its name is like another's."
    )


def handle(command: BaseCommand, **options: Any) -> None:
    try:
        if options["name"] is None:
            _show(command, catalog.entries())
        else:
            _handle_one(command, clean_name(options["name"]), options["value"], options["create"])
    except ValueError as error:
        raise CommandError(error) from None
    except DatabaseError as error:
        # Only now, so that a pending migration never stands between a person and a kill switch.
        preflight.require_tables()
        raise CommandError(f"The database refused: {terminal.one_line(error)}") from None


def _handle_one(command: BaseCommand, name: str, words: list[str], create: bool) -> None:
    change = _parse(" ".join(words).strip()) if words else None
    known = [entry.name for entry in catalog.entries() if not entry.misnamed]
    if name not in known:
        close = difflib.get_close_matches(name, known, n=1, cutoff=0.75)
        if close and not create:
            raise ValueError(
                f"There is no flag {name!r}. Did you mean {close[0]!r}? "
                "To make a new flag, give its value and --create."
            )
        if not change:
            raise ValueError(f"There is no flag {name!r}. Add on or off to make it.")
    if change:
        changes.write(name, change, _author())
    _show(command, [catalog.entry(name)])
    if name not in known and not create:
        command.stderr.write(f"There was no flag {name!r}, so this made it.")


def _parse(value: str) -> dict[str, Any]:
    """The columns to change."""
    first, _, rest = value.lower().partition(" ")
    if first in _SWITCH and not rest:
        return {"on": _SWITCH[first]}
    if not value.endswith("%"):
        raise ValueError(f"Can't set a flag to {value!r}. Use on, off or a percentage such as 25%.")
    if first in _SWITCH:
        return {"on": _SWITCH[first], "percent": clean_percent(rest)}
    # 0% asks for nobody, so it must not switch the flag on for those who are listed.
    percent = clean_percent(value)
    return {"on": 1, "percent": percent} if percent else {"percent": percent}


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
