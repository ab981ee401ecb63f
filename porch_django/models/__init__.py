from porch_django.models import fixtures
from porch_django.models.batch import Batch, BatchCount, BatchState
from porch_django.models.flag import Flag
from porch_django.models.flag_change import FlagChange
from porch_django.models.job import Job, State
from porch_django.models.limit import Limit
from porch_django.models.pause import Pause, Resumption
from porch_django.models.result import KeptResult
from porch_django.models.rollup import Rollup, RunTotal
from porch_django.models.runner import Heartbeat
from porch_django.models.schedule import Schedule
from porch_django.models.step import Step
from porch_django.support import neighbours

__all__ = [
    "Batch",
    "BatchCount",
    "BatchState",
    "Flag",
    "FlagChange",
    "Heartbeat",
    "Job",
    "KeptResult",
    "Limit",
    "Pause",
    "Resumption",
    "Rollup",
    "RunTotal",
    "Schedule",
    "State",
    "Step",
]

fixtures.connect()
# Not in `ready()`: an app that is listed before porch reads its settings in its own.
neighbours.adapt()
