"""What Windows has in place of inherited file descriptors and sessions."""

import sys

assert sys.platform == "win32"

import ctypes  # noqa: E402
import msvcrt  # noqa: E402
import os  # noqa: E402
from ctypes import wintypes  # noqa: E402

_EXTENDED_LIMIT_INFORMATION = 9
_KILL_ON_JOB_CLOSE = 0x2000
_THIS_PROCESS = wintypes.HANDLE(-1)


class _Limits(ctypes.Structure):
    """JOBOBJECT_EXTENDED_LIMIT_INFORMATION, of which only the flags are used."""

    _fields_ = (
        ("times", ctypes.c_int64 * 2),
        ("flags", wintypes.DWORD),
        ("working_set", ctypes.c_size_t * 2),
        ("processes", wintypes.DWORD),
        ("affinity", ctypes.c_size_t),
        ("classes", wintypes.DWORD * 2),
        ("io_counters", ctypes.c_uint64 * 6),
        ("memory", ctypes.c_size_t * 4),
    )


def share(descriptor: int) -> int:
    """A number by which a child that is started next can open the same pipe."""
    os.set_inheritable(descriptor, True)
    return msvcrt.get_osfhandle(descriptor)


def open_shared(handle: int) -> int:
    return msvcrt.open_osfhandle(handle, 0)


def end_subprocesses_with_this_one() -> None:
    """They inherit a job object, whose only handle closes as this process ends."""
    kernel = ctypes.WinDLL("kernel32", use_last_error=True)
    kernel.CreateJobObjectW.restype = wintypes.HANDLE
    job = wintypes.HANDLE(kernel.CreateJobObjectW(None, None))
    limits = _Limits(flags=_KILL_ON_JOB_CLOSE)
    details = _EXTENDED_LIMIT_INFORMATION, ctypes.byref(limits), ctypes.sizeof(limits)
    if not (
        kernel.SetInformationJobObject(job, *details)
        and kernel.AssignProcessToJobObject(job, _THIS_PROCESS)
    ):
        raise ctypes.WinError(ctypes.get_last_error())
