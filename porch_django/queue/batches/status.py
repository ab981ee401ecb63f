from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class BatchStatus:
    """How a batch stood at one moment. The last four counts add up to `total`."""

    state: Literal["running", "succeeded", "failed", "discarded"]
    total: int
    pending: int  # Waiting or running.
    succeeded: int
    failed: int
    discarded: int
