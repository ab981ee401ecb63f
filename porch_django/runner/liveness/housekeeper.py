"""The thread for a runner's chores: takeover, cancellations, progress, statistics and pruning."""

import threading
import time
from collections.abc import Callable

from porch_django.queue.rollups import Tally
from porch_django.runner.config import RunnerConfig
from porch_django.runner.connections.control import ControlConnection
from porch_django.runner.execution.pool import Pool
from porch_django.runner.liveness import takeover
from porch_django.runner.liveness.heartbeat import HeartbeatThread, tick_seconds
from porch_django.runner.liveness.maintenance import Maintenance
from porch_django.runner.liveness.relay import Relay
from porch_django.support import logs, thread_groups

_CATCH_UP_SECONDS = 0.05


class Housekeeper:
    """Each chore does a bounded share at a time. One that fails holds up no other."""

    def __init__(
        self,
        runner_id: int,
        config: RunnerConfig,
        control: ControlConnection,
        pool: Pool,
        tally: Tally,
        heartbeat: HeartbeatThread,
    ) -> None:
        self._control = control
        self._heartbeat = heartbeat
        self._tick = tick_seconds()
        self._leases = takeover.LeaseWatcher(runner_id, control, patient=not config.once)
        self._maintenance = Maintenance(control, tally)
        # Each returns true if it has more to do.
        self._chores: dict[str, Callable[[], bool | None]] = {
            "free the jobs of dead runners": takeover.Reaper(control).reap,
            "watch other runners": self._watch_leases,
            "pass on cancellations and progress": Relay(
                runner_id, control, pool, self._tick
            ).exchange,
            "end finished batches": self._maintenance.sweep_batches_if_due,
            "write statistics": self._maintenance.write_rollups_if_due,
            "prune old records": self._maintenance.prune_if_due,
        }
        self._retry_at = dict.fromkeys(self._chores, 0.0)
        self._woken = threading.Event()
        self._stopped = self._tidy = False
        self.ready = threading.Event()  # Set once dead runners' jobs have been freed.

    def start(self) -> None:
        self._thread = thread_groups.start("porch-housekeeper", self._run)

    def wake(self) -> None:
        self._woken.set()

    def begin_stop(self, tidy: bool) -> None:
        """`tidy`: the database is within reach, so write the last statistics."""
        self._tidy, self._stopped = tidy, True
        self.wake()

    def finish_stop(self, timeout: float) -> None:
        """Call it after the last heartbeat."""
        self._thread.join(timeout)
        if self._tidy and not self._thread.is_alive() and (streak := self._heartbeat.streak):
            self._leases.follow(streak)
            self._leases.save()

    @logs.in_background()
    def _run(self) -> None:
        self._leases.load()
        while not self._stopped:
            self._woken.wait(self._step() if self._heartbeat.streak else self._tick)
            self._woken.clear()
        if self._tidy:
            self._control.before_leaving(self._maintenance.write_all_rollups)
        self._control.close()

    def _step(self) -> float:
        delay, locked_out = self._tick, False
        for doing, chore in self._chores.items():
            if self._stopped or time.monotonic() < self._retry_at[doing]:
                continue
            try:
                if chore():
                    delay = min(delay, _CATCH_UP_SECONDS)
            except Exception as error:
                if self._control.is_busy(error):
                    delay, locked_out = min(delay, _CATCH_UP_SECONDS), True
                    continue
                wait = self._control.failed(error, doing)
                if self._control.is_down:
                    return wait
                self._retry_at[doing] = time.monotonic() + wait
        if not locked_out:
            self.ready.set()
        return delay

    def _watch_leases(self) -> None:
        if streak := self._heartbeat.streak:
            self._leases.follow(streak)
            self._leases.observe()
            if self._leases.wants_beat():
                self._heartbeat.beat_now()
