"""What a stalled runner's row means, and what to do about it."""

from typing import NamedTuple

from django.utils.translation import gettext_lazy as _

from porch_django.models import Heartbeat
from porch_django.models.runner import Stall

_ADVICE = {
    Stall.LOOP: _(
        "Read its log, and look for a transaction that holds a lock on porch's tables. If there "
        "is neither an error nor a lock, restart it."
    ),
    Stall.UNCLAIMED: _(
        "Read its log, and look for an open transaction that has locked the waiting jobs."
    ),
    Stall.TIMEOUTS: _(
        "Restart it. A plain manage.py runjobs, without --processes 0, ends such jobs by itself."
    ),
    Stall.EVENT_LOOP: _(
        "Restart it. Its log names the blocking call: move that into sync_to_async() or "
        "asyncio.to_thread()."
    ),
}


class Explanation(NamedTuple):
    runner: str
    cause: str
    detail: str | None
    advice: str

    def __str__(self) -> str:
        detail = f" ({self.detail})" if self.detail else ""
        return f"{self.runner} is stalled. {self.cause}{detail}. {self.advice}".strip()


def explain(runner: Heartbeat) -> Explanation:
    stall = str(runner.stall)
    if stall not in Stall.values:  # A later version's.
        return Explanation(str(runner), stall, runner.stall_detail, "")
    cause, advice = str(Stall(stall).label), str(_ADVICE[Stall(stall)])
    return Explanation(str(runner), cause, runner.stall_detail, advice)
