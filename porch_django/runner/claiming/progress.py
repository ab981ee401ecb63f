"""How the actor is getting on, for the thread that judges whether the runner has stalled."""

import time


class Progress:
    """Only the actor's thread changes it. Times are on the monotonic clock."""

    def __init__(self) -> None:
        self.step_due_at = time.monotonic()  # When the step that is not yet done was due.
        # The first and the latest time that it had room for a due job, since `got_on`.
        self.attempts_to_claim: tuple[float, float] | None = None
        self.async_jobs_due = False

    def step_begins(self) -> None:
        self.step_due_at = min(self.step_due_at, time.monotonic())

    def step_ended(self, delay: float) -> None:
        self.step_due_at = time.monotonic() + delay

    def found_work(self) -> None:
        now = time.monotonic()
        self.attempts_to_claim = self.attempts_to_claim[0] if self.attempts_to_claim else now, now

    def got_on(self) -> None:
        """A job has run or is rightly waiting, or none is due."""
        self.attempts_to_claim = None
