"""Pokes between the processes of one host: a datagram socket per runner, in `RUN_DIR`."""

import os
import socket
import threading
from collections.abc import Callable, Container
from contextlib import suppress
from pathlib import Path

from porch_django.support import host, thread_groups
from porch_django.support.threads import at_fork

_SUFFIX = ".sock"
_CHECK_SECONDS = 1
_HINT_BYTES = 512
_bound: set[socket.socket] = set()


def send(alias: str, hint: str = "", skip: Container[str] = ()) -> None:
    if not (folder := host.run_dir(alias)):
        return
    try:
        names = os.listdir(folder)  # noqa: PTH208 (every enqueue pays for this, and Path is slower)
    except OSError as error:
        host.warn(folder, error)
        return
    for name in names:
        if name.endswith(_SUFFIX) and name.removesuffix(_SUFFIX) not in skip:
            _knock(f"{folder}/{name}", hint)


def _knock(path: str, hint: str = "") -> None:
    with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
        # A full socket already holds a poke, so there is no reason to wait for room. MSG_DONTWAIT
        # is not enough: after `socket.setdefaulttimeout()`, Python retries the send.
        sender.setblocking(False)
        try:
            sender.sendto(hint.encode(), path)
        except ConnectionRefusedError:
            Path(path).unlink()  # Left by a runner that was killed.


class Listener:
    """Calls `wake` with each poke's hint, and binds again if its file is wiped."""

    def __init__(self, alias: str, name: str, wake: Callable[[str], None]) -> None:
        self._alias = alias
        self._name = name
        self._wake = wake
        self._path: Path | None = None
        self._stopped = threading.Event()

    def start(self) -> None:
        thread_groups.start("porch-socket", self._run)

    def stop(self) -> None:
        self._stopped.set()
        if self._path:
            _knock(str(self._path))
            with suppress(OSError):
                self._path.unlink()

    def _run(self) -> None:
        while not self._stopped.is_set():
            if folder := host.run_dir(self._alias):
                try:
                    self._listen(folder / f"{self._name}{_SUFFIX}")
                except OSError as error:
                    host.warn(folder, error)
                else:
                    continue
            self._stopped.wait(_CHECK_SECONDS)

    def _listen(self, path: Path) -> None:
        receiver = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        _bound.add(receiver)
        try:
            receiver.bind(str(path))
            self._path = path
            path.chmod(host.FILE_MODE)
            receiver.settimeout(_CHECK_SECONDS)
            self._wake("")  # For the pokes that found no socket.
            while not self._stopped.is_set():
                try:
                    self._wake(receiver.recv(_HINT_BYTES).decode(errors="replace"))
                except TimeoutError:
                    if not path.exists():
                        return
        finally:
            _bound.discard(receiver)
            receiver.close()
            path.unlink(missing_ok=True)


def _after_fork() -> None:
    while _bound:
        _bound.pop().close()


at_fork(after_in_child=_after_fork)
