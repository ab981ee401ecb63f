"""Worker processes: starting them, waiting on them and reading their memory."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Self

from benchmarks.project import ledger

_PATIENCE_SECONDS = 120


def _family(pid: int) -> list[int]:
    """It and all its descendants."""
    children = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            if int(path.read_bytes().rpartition(b") ")[2].split()[1]) == pid:
                children.append(int(path.parent.name))
    return [pid, *(each for child in children for each in _family(child))]


def status(pid: int, field: str) -> int:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith(field))


class Worker:
    def __init__(self, arguments: list[str], *, log_queries: bool = False) -> None:
        folder = Path(tempfile.mkdtemp())
        self._output, self._queries = folder / "output", folder / "queries"
        self._queries.touch()
        with self._output.open("w") as output:
            self._process = subprocess.Popen(
                [sys.executable, *arguments],
                env={**os.environ, "BENCH_QUERY_LOG": str(self._queries) if log_queries else ""},
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *details: object) -> None:
        # Whole groups, since some peers fork. The database is about to be dropped anyway.
        for pid in _family(self._process.pid):
            with suppress(ProcessLookupError):
                os.killpg(pid, signal.SIGKILL)
        self._process.wait()
        if error:
            print(f"The worker's output:\n{self._output.read_text()[-3000:]}", file=sys.stderr)

    def wait_until(self, done: Callable[[], object], what: str, pause: float = 0.002) -> float:
        """Returns the time at which the check that passed began."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while (now := time.monotonic()) < deadline and self._process.poll() is None:
            if done():
                return now
            time.sleep(pause)
        cause = "Time ran out" if self._process.poll() is None else "The worker exited"
        raise RuntimeError(f"{cause} while waiting for {what}.")

    def wait_for_job(self, n: int, pause: float = 0.01) -> float:
        """Returns the time at which the job started."""
        self.wait_until(lambda: ledger.starts[n], f"job {n} to run", pause)
        return ledger.starts[n]

    def megabytes(self, field: str) -> float:
        """Of the process that has the most. Under a supervisor, that is the one that runs jobs."""
        return max(status(pid, field) for pid in self._pids) / 1024

    def threads(self) -> int:
        return max(status(pid, "Threads") for pid in self._pids)

    @cached_property
    def _pids(self) -> list[int]:
        return _family(self._process.pid)

    def cpu_seconds(self) -> float:
        stats = (Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2] for pid in self._pids)
        ticks = sum(int(field) for stat in stats for field in stat.split()[11:13])
        return ticks / os.sysconf("SC_CLK_TCK")

    def queries(self) -> int:
        return self._queries.read_text().count("\n")

    def queries_a_minute(self, seconds: float) -> float:
        before = self.queries()
        if not before:
            raise RuntimeError("The query log is empty, so it is not seeing the worker's queries.")
        time.sleep(seconds)
        if self._process.poll() is not None:
            raise RuntimeError("The worker exited while it should have been idle.")
        return (self.queries() - before) * 60 / seconds
