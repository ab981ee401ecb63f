"""Worker processes: starting them, waiting on them and reading their memory."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Self

from benchmarks.project import ledger

_PATIENCE_SECONDS = 120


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
        # The whole group, since some peers fork. The database is about to be dropped anyway.
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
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
        lines = Path(f"/proc/{self._process.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024

    def queries_a_minute(self, seconds: float) -> float:
        before = self._queries.read_text().count("\n")
        if not before:
            raise RuntimeError("The query log is empty, so it is not seeing the worker's queries.")
        time.sleep(seconds)
        if self._process.poll() is not None:
            raise RuntimeError("The worker exited while it should have been idle.")
        return (self._queries.read_text().count("\n") - before) * 60 / seconds
