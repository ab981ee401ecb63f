"""A host, with a runner and a web process, and the faults that it can have."""

import signal
import sys
from pathlib import Path

from benchmarks.soak.network import HUB_ADDRESS, Network
from benchmarks.workers import status
from tests.processes import Child, Children


class Host:
    def __init__(
        self, n: int, network: Network, children: Children, folder: Path, until: float
    ) -> None:
        self._n, self._network, self._children = n, network, children
        self._space = network.hosts[n]
        self._env = {"SOAK_DATABASE_HOST": HUB_ADDRESS, "SOAK_RUN_DIR": folder / f"host-{n}"}
        self._orders = f"place_orders({until!r}, {str(folder / 'promises')!r})"
        # The first is never killed, so that a leak would show. With no supervisor to end it, it
        # also wakes from a freeze beside those that took its jobs, which is the harder case.
        self.mortal = n > 0
        self._boot()

    def _manage(self, *args: str) -> Child:
        command = self._space.command(sys.executable, "-m", "django", *args)
        return self._children.start(*command, env=self._env)

    def _start_runner(self) -> None:
        self.runner = self._manage("runjobs", "--processes", "1" if self.mortal else "0")

    def _boot(self) -> None:
        self._start_runner()
        code = f"from benchmarks.soak.work import place_orders; {self._orders}"
        self.web = self._manage("shell", "--no-imports", "--command", code)

    def megabytes(self) -> float:
        return status(self.runner.pid, "VmRSS") / 1024

    def deploy(self) -> None:
        self.runner.signal(signal.SIGTERM)
        self._start_runner()

    def kill_runner(self) -> None:
        self.runner.close()
        self._start_runner()

    def reboot(self) -> None:
        self._space.signal_all(signal.SIGKILL)
        self._boot()

    def freeze(self) -> None:
        self._space.signal_all(signal.SIGSTOP)

    def thaw(self) -> None:
        self._space.signal_all(signal.SIGCONT)

    def unplug(self) -> None:
        self._network.unplug(self._n)

    def plug(self) -> None:
        self._network.plug(self._n)
