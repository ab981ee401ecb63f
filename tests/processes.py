"""Real child processes for tests: start one, read its log, signal it, and always end it."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

from django.db import connection

ROOT = Path(__file__).resolve().parent.parent


class Child:
    """The leader of a process group of its own, with stdout and stderr in one file."""

    def __init__(self, args: list[str], log: Path, env: Mapping[str, str], **popen: Any) -> None:
        self._log = log
        self._closed = False
        with log.open("ab") as file:
            popen = {"stdin": subprocess.DEVNULL, "stdout": file, "stderr": file, **popen}
            popen.setdefault("cwd", ROOT)
            self._process = subprocess.Popen(args, env=env, start_new_session=True, **popen)
        self.pid = self._process.pid

    @property
    def log(self) -> str:
        return self._log.read_text(errors="replace")

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def signal(self, number: int) -> None:
        self._process.send_signal(number)

    def signal_group(self, number: int) -> None:
        """As a terminal or systemd would."""
        os.killpg(self.pid, number)

    def wait(self, timeout: float = 60) -> int:
        """The exit status, which is minus the signal's number if one ended it."""
        return self._process.wait(timeout)

    def wait_for_log(self, text: str, count: int = 1, timeout: float = 60) -> None:
        deadline = time.monotonic() + timeout
        while self.log.count(text) < count:
            assert time.monotonic() < deadline, f"no {text!r} in this log:\n{self.log}"
            time.sleep(0.01)

    def stop(self) -> int:
        self.signal(signal.SIGTERM)
        return self.wait()

    def kill(self) -> None:
        """Kill this process alone, and leave any that it started."""
        self._process.kill()
        self._process.wait()

    def close(self) -> None:
        """Kill its whole group, and any that its descendants lead, as a supervised runner does."""
        if not self._closed:
            self._closed = True
            if hasattr(os, "killpg"):
                for pid in [self.pid, *(descendants(self.pid) if self.alive else ())]:
                    with suppress(ProcessLookupError, PermissionError):
                        os.killpg(pid, signal.SIGKILL)
            self.kill()


class Children:
    """Use it in a `with` block. At its end no child is left, and their logs are printed."""

    def __init__(
        self, folder: Path, env: Mapping[str, object] | None = None, *, quiet: bool = False
    ) -> None:
        self._quiet = quiet
        self._folder = folder
        self._env = {**os.environ, "PYTHONPATH": ROOT, "PYTHONUNBUFFERED": 1, **(env or {})}
        self.started: list[Child] = []

    def start(self, *args: object, env: Mapping[str, object] | None = None, **popen: Any) -> Child:
        """`env` adds to the environment, and None removes a name. The rest goes to `Popen`."""
        merged = {k: str(v) for k, v in {**self._env, **(env or {})}.items() if v is not None}
        log = self._folder / f"child-{len(self.started)}.log"
        self.started.append(Child([str(arg) for arg in args], log, merged, **popen))
        return self.started[-1]

    def manage(
        self, *args: object, settings: str, env: Mapping[str, object] | None = None, **popen: Any
    ) -> Child:
        """Start a management command under a settings module."""
        env = {"DJANGO_SETTINGS_MODULE": settings, **(env or {})}
        return self.start(sys.executable, "-m", "django", *args, env=env, **popen)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for child in self.started:
            child.close()
        for child in self.started:
            if not self._quiet and (log := child.log):
                print(f"--- process {child.pid}\n{log[-4000:]}")


def database_url() -> str:
    """This process's database, for a child's DATABASE_URL. In a test, that is the test database."""
    database = connection.settings_dict
    if connection.vendor == "sqlite":
        return f"sqlite:///{database['NAME']}"
    scheme = "postgres" if connection.vendor == "postgresql" else "mysql"
    user, password, host = (quote(database[key], safe="") for key in ("USER", "PASSWORD", "HOST"))
    port = f":{database['PORT']}" if database["PORT"] else ""
    return f"{scheme}://{user}:{password}@{host}{port}/{database['NAME']}"


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def is_running(pid: int) -> bool:
    """For a process that is not this one's child. One that nobody has reaped has ended."""
    listing = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return listing.stdout.strip()[:1] not in ("", "Z")


def descendants(pid: int) -> list[int]:
    listing = subprocess.check_output(["ps", "-Ao", "pid=,ppid="], text=True)
    pairs, found = [tuple(map(int, line.split())) for line in listing.splitlines()], [pid]
    for ancestor in found:
        found.extend(child for child, parent in pairs if parent == ancestor)
    return found[1:]
