from porch_django.queue.attempts import GiveUp
from porch_django.queue.batches.handle import Batch
from porch_django.queue.batches.status import BatchStatus
from porch_django.queue.failures import stored_by_name


@stored_by_name
class BatchFailed(GiveUp):
    """The batch of `steps.batch` did not succeed. Uncaught, it fails the job at once."""

    def __init__(self, step: str, batch_id: str, status: BatchStatus | None) -> None:
        self.batch, self.status = Batch(batch_id), status
        fate = "was discarded, or is gone."
        if status and status.state == "failed":
            fate = (
                f"has failed: of {status.total:,} members, {status.failed:,} failed and "
                f"{status.discarded:,} were discarded. Retry the failed ones, and then this job."
            )
        super().__init__(f"The batch of the step {step!r} {fate}")
