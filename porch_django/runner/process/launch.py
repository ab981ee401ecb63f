"""The command line that gives a fresh interpreter this process's code and settings."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from django.conf import settings


@dataclass(frozen=True, slots=True)
class Launch:
    args: list[str]
    cwd: str
    env: dict[str, str]

    @classmethod
    def as_this_process(cls) -> "Launch":
        """The same command again, with its interpreter's flags and whatever its script does."""
        env = {**os.environ, **_first_environment()}
        return cls([sys.executable, *sys.orig_argv[1:]], _first_directory(), env)

    @classmethod
    def from_settings(cls) -> "Launch":
        """For a program that does more than run jobs, and so must not be run again."""
        module = settings.SETTINGS_MODULE or os.environ.get("DJANGO_SETTINGS_MODULE")
        if not module:
            raise ValueError(
                "A runner process needs a settings module, and this program has none. "
                "Set DJANGO_SETTINGS_MODULE, or use --processes 0."
            )
        flags = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
        code = (
            f"import sys; sys.path[:] = {list(map(str, sys.path))!r}; "
            "from django.core.management import execute_from_command_line as main; main()"
        )
        args = [sys.executable, *flags, "-c", code, "porch", "run"]
        return cls(args, str(Path.cwd()), {**os.environ, "DJANGO_SETTINGS_MODULE": module})


def _first_directory() -> str:
    """Where the command was given. Its script may have changed directory since."""
    script = getattr(sys.modules["__main__"], "__file__", "")  # Python has made it absolute.
    for typed in sys.orig_argv[1:]:
        if script.endswith(os.sep + typed):
            return script.removesuffix(typed)
    return str(Path.cwd())


def _first_environment() -> dict[str, str]:
    """As the command was given it, where the system keeps that. Settings may remove a secret."""
    try:
        entries = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")
    except OSError:
        return {}
    return dict(entry.split("=", 1) for entry in entries if entry.find("=") > 0)
