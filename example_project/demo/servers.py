"""gunicorn and the runner, as two child processes that end together."""

import os
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from example_project.local import DATA_DIR

_ROOT = Path(__file__).resolve().parents[2]


@contextmanager
def running(listener: socket.socket) -> Iterator[dict[str, "subprocess.Popen[bytes]"]]:
    commands = {
        "gunicorn": [
            *("-m", "gunicorn", "example_project.wsgi", f"--bind=fd://{listener.fileno()}"),
            *("--workers=2", "--threads=4", "--graceful-timeout=3", "--log-level=warning"),
            "--no-control-socket",
        ],
        "The runner": ["manage.py", "runjobs"],
    }
    children = {}
    with ExitStack() as stack:
        # Children inherit the mask. Ctrl-C reaches them too, and with our SIGTERM after it the
        # runner would see a second signal, which skips its wait for running jobs.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        for name, args in commands.items():
            child = children[name] = subprocess.Popen(
                [sys.executable, *args],
                cwd=_ROOT,
                env={**os.environ, "SHOP_DATA_DIR": str(DATA_DIR)},
                pass_fds=[listener.fileno()] if name == "gunicorn" else [],
            )
            stack.callback(child.wait)  # After Ctrl-C, `with child` would wait only a moment.
            stack.callback(child.terminate)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        listener.close()
        yield children
