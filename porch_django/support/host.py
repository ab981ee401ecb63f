"""`RUN_DIR`, where the processes of one host meet, and the lock files that prove one alive."""

import functools
import hashlib
import os
import socket
import stat
import tempfile
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import unquote, urlsplit

from porch_django import conf
from porch_django.support import internals, logs
from porch_django.support.threads import at_fork

# Windows has none of the file locks, local sockets and signals that porch uses elsewhere.
POSIX = hasattr(os, "fork") and hasattr(socket, "AF_UNIX") and bool(find_spec("fcntl"))
if POSIX:
    import fcntl

logger = logs.SafeLogger(__name__)

# Files are as open as their folder allows, so that OS users can share a RUN_DIR through a group.
FILE_MODE = 0o666

_warned: set[Path | str] = set()


def run_dir(alias: str) -> Path | None:
    """The folder for this database, made if need be, or None where it can't be used."""
    chosen = folder = conf.get().run_dir
    if not POSIX:
        return None
    try:
        # Asked each time, since a server may change user after it has loaded the project.
        user = os.geteuid()
        folder = chosen or _default_dir(user, address(alias))
        try:
            status = os.lstat(folder)
        except FileNotFoundError:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            status = os.lstat(folder)
        # Anyone can plant a folder or a link under the default name.
        if not chosen and not (stat.S_ISDIR(status.st_mode) and status.st_uid == user):
            raise PermissionError("it belongs to someone else")
    except OSError as error:
        warn(folder or "in the temporary folder", error)
        return None
    return folder


def address(alias: str) -> str:
    """Text that differs between databases, and is the same in every process that uses one."""
    database = internals.database_settings(alias)
    name, options = str(database["NAME"]), database["OPTIONS"]
    if "sqlite" in database["ENGINE"] or "spatialite" in database["ENGINE"]:
        in_memory = ":memory:" in name or "mode=memory" in name
        name = f"{name}:{os.getpid()}" if in_memory else _sqlite_file(name)
    # With these, the host and the name may be in a file of the driver's.
    elsewhere = (str(options[key]) for key in ("service", "read_default_file") if key in options)
    return ":".join([str(database["HOST"]), str(database["PORT"]), name, *elsewhere])


def sqlite_path(name: str) -> str:
    return unquote(urlsplit(name).path) if name.startswith("file:") else name


@functools.cache
def _sqlite_file(name: str) -> str:
    return os.path.realpath(sqlite_path(name))


@functools.cache
def _default_dir(user: int, address: str) -> Path:
    digest = hashlib.sha256(os.fsencode(address)).hexdigest()[:12]
    return Path(tempfile.gettempdir(), f"porch-{user}-{digest}")


def warn(folder: Path | str, reason: object) -> None:
    """Say once per folder that the fast paths are off."""
    if folder not in _warned:
        _warned.add(folder)
        logger.warning(
            "RUN_DIR %s is not fully usable (%s). Until it is, porch relies on POLL_INTERVAL, "
            "LEASE and FLAG_REFRESH. Set PORCH['RUN_DIR'] to a short path that it can write.",
            folder,
            reason,
        )


def lock_name(runner_id: int) -> str:
    return f"{runner_id:016x}"


class LifeLock:
    """A file that the kernel keeps locked for exactly as long as this process lives."""

    held: set["LifeLock"] = set()

    def __init__(self, alias: str, name: str) -> None:
        self._alias = alias
        self._name = name
        self._open: tuple[Path, int] | None = None

    def hold(self) -> None:
        """Take the lock, or take it anew if its file was wiped."""
        if self._open:
            path, descriptor = self._open
            if os.fstat(descriptor).st_nlink:
                return
            warn(path.parent, "it was wiped")
            self.forget()
        if folder := run_dir(self._alias):
            try:
                self._open = self._create(folder / f"{self._name}.lock")
                self.held.add(self)
            except OSError as error:
                warn(folder, error)

    @staticmethod
    def _create(path: Path) -> tuple[Path, int]:
        # Locked before it gets its name: an unlocked file under that name would read as a death.
        descriptor, draft = tempfile.mkstemp(dir=path.parent)
        try:
            os.fchmod(descriptor, FILE_MODE)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            Path(draft).rename(path)
        except OSError:
            os.close(descriptor)
            Path(draft).unlink(missing_ok=True)
            raise
        return path, descriptor

    def leave_note(self, text: str) -> None:
        """Leave text for whoever finds this process dead."""
        if self._open:
            with suppress(OSError):
                os.pwrite(self._open[1], text.encode(), 0)

    def release(self) -> None:
        if self._open:
            with suppress(OSError):
                self._open[0].unlink()
        self.forget()

    def forget(self) -> None:
        """Close without unlocking, which a forked child would do for its parent too."""
        if self._open:
            os.close(self._open[1])
        self._open = None
        self.held.discard(self)


def dead_locks(alias: str) -> dict[Path, str]:
    """The lock files whose process has provably ended, each with the note left in it."""
    folder = run_dir(alias)
    found = {}
    for path in folder.glob("*.lock") if folder else ():
        with suppress(OSError), path.open(errors="replace") as file:
            # Shared, so that two probes don't take each other for the owner.
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            found[path] = file.read()
    return found


def _after_fork() -> None:
    for lock in list(LifeLock.held):
        lock.forget()


at_fork(after_in_child=_after_fork)
