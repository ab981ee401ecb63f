"""What porch announces. A receiver that raises is logged and changes no outcome."""

from django.dispatch import Signal

__all__ = ["flag_changed", "job_failed", "job_started", "job_succeeded"]

job_started = Signal()  # job
job_succeeded = Signal()  # job, value
job_failed = Signal()  # job, exception, final
# For porch's integrations: a crash or a hard timeout has failed a job. `job` is its row.
job_lost = Signal()  # job, attempt, exception, final
flag_changed = Signal()  # name, before, after
