"""Ending a runner's subprocesses with it. A supervised runner leads a session, which they inherit.

The supervisor ends that session. In case it is killed, it starts this file as a script beside each
runner, the guard. That has to stay small, so it imports only from the standard library.
"""

import os
import select
import signal
import sys
import time

# How long a runner has to hand its jobs back once its supervisor has gone or lost patience.
LEAVING_SECONDS = 2
_SWEEPS = 100


def end(session: int) -> None:
    """Kill every process of this session, and wait until they have stopped running."""
    for _ in range(_SWEEPS):
        if not (members := _members(session)):
            break
        for pid in members:
            _kill(pid)
        time.sleep(0.005)
    _kill(-session)  # Without /proc, its first process group is all that can be found.


def _members(session: int) -> list[int]:
    names = os.listdir("/proc") if sys.platform == "linux" else []  # noqa: PTH208
    members = []
    for pid in (int(name) for name in names if name.isdigit()):
        try:
            if os.getsid(pid) == session:
                with open(f"/proc/{pid}/stat", "rb") as file:  # noqa: PTH123
                    if file.read().rpartition(b") ")[2][:1] != b"Z":
                        members.append(pid)
        except OSError:
            continue
    return members


def _kill(pid: int) -> None:
    try:
        os.kill(pid, signal.SIGKILL)
    except (ProcessLookupError, PermissionError):
        return


def _guard(session: int, runner: int, supervisor: int) -> None:
    """The last two are pipes that nobody writes to. Each is readable once its holder has gone."""
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    select.select([runner, supervisor], [], [])
    select.select([runner], [], [], LEAVING_SECONDS)
    end(session)


if __name__ == "__main__":
    _guard(*map(int, sys.argv[1:]))
