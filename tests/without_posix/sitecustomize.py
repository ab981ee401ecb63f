"""With this folder on PYTHONPATH, Python lacks what it lacks on Windows.

It is no test of the code that calls Windows itself, since `sys.platform` stays as it is.
"""

import functools
import os
import signal
import socket
import subprocess
import sys

# Windows has these two in its own way.
socket.socketpair = functools.partial(socket.socketpair, socket.AF_UNIX)
subprocess.Popen.kill = functools.partialmethod(subprocess.Popen.send_signal, signal.SIGKILL)

_ON_WINDOWS = {"SIGABRT", "SIGFPE", "SIGILL", "SIGINT", "SIGSEGV", "SIGTERM", "SIG_DFL", "SIG_IGN"}
_HIDDEN = {
    os: "fork forkpty register_at_fork killpg setsid getsid geteuid waitid pwrite "
    "O_NOFOLLOW WUNTRACED",
    socket: "AF_UNIX MSG_DONTWAIT",
    signal: "alarm setitimer pthread_sigmask pthread_kill "
    + " ".join(name for name in dir(signal) if name.startswith("SIG") and name not in _ON_WINDOWS),
}
for module, names in _HIDDEN.items():
    for name in names.split():
        vars(module).pop(name, None)
for name in ("fcntl", "pty", "resource", "termios"):
    sys.modules[name] = None
