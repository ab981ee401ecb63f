"""The four things that an operator can do to jobs, from any page."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

from django.contrib import messages
from django.contrib.admin.models import CHANGE, DELETION
from django.core import signing
from django.db.models import Q, QuerySet
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _
from django.utils.translation import ngettext_lazy

from porch_django.admin import base
from porch_django.models import Job, State
from porch_django.monitoring import wording
from porch_django.monitoring.explanations import Explanation
from porch_django.queue.lifecycle import actions

_IDS_LOGGED = 100
_SALT = "porch_django.admin.discard"


@dataclass(frozen=True, slots=True)
class Action:
    name: str
    label: Any
    change: Callable[..., int]
    states: tuple[State, ...]
    done: Any
    refusal: Any
    permission: str = "change_job"

    def perform(
        self,
        request: HttpRequest,
        jobs: QuerySet[Job],
        scope: str = "",
        confirmed: actions.Listing | None = None,
    ) -> None:
        """Change the jobs, log it and tell the user. `scope` says how they were chosen."""
        base.require(base.may(request, self.permission))
        eligible = Q(state__in=self.states) if confirmed is None else newest(confirmed, _IDS_LOGGED)
        named = list(jobs.filter(eligible).order_by("-pk").values_list("pk", "kind")[:_IDS_LOGGED])
        if not (count := self.change(jobs) if confirmed is None else self.change(jobs, confirmed)):
            messages.warning(request, self.refusal)
            return
        numbers = {"count": count, "number": wording.number(count)}
        messages.success(request, done := self.done % numbers)
        flag = DELETION if self is DISCARD else CHANGE
        ids = " ".join(f"#{pk}" for pk, kind in named) + (" …" if count > len(named) else "")
        message = " ".join(filter(None, [done, scope, ids]))
        if count == len(named) == 1:
            pk, kind = named[0]
            base.log(request, Job, f"{wording.name_of(kind)} #{pk}", message, pk=pk, flag=flag)
        else:
            base.log(request, Job, done, message, flag=flag)


RETRY = Action(
    "retry",
    _("Retry"),
    actions.retry,
    actions.IDLE,
    ngettext_lazy("Retried %(number)s job.", "Retried %(number)s jobs.", "count"),
    _("Nothing changed. Only a failed or waiting job can be retried."),
)
RUN_NOW = Action(
    "run_now",
    _("Run now"),
    actions.run_now,
    (State.WAITING,),
    ngettext_lazy("Made %(number)s job due now.", "Made %(number)s jobs due now.", "count"),
    _("Nothing changed. Only a waiting job can be run now. Retry a failed one."),
)
CANCEL = Action(
    "cancel",
    _("Cancel job"),
    actions.cancel,
    (State.RUNNING,),
    ngettext_lazy("Asked %(number)s job to stop.", "Asked %(number)s jobs to stop.", "count"),
    _("Nothing changed. Only a running job can be cancelled. Discard any other."),
)
DISCARD = Action(
    "discard",
    _("Discard"),
    actions.discard,
    actions.IDLE,
    ngettext_lazy("Discarded %(number)s job.", "Discarded %(number)s jobs.", "count"),
    _("Nothing changed. Only a failed or waiting job can be discarded. Cancel a running one."),
    permission="delete_job",
)
BY_NAME = {action.name: action for action in (RETRY, RUN_NOW, CANCEL, DISCARD)}


def newest(listing: actions.Listing, count: int) -> Q:
    """At least so many of the listed jobs, if they are still in their listed state."""
    found = Q(pk__in=[])
    for state, ids in listing.items():
        found |= Q(state=state, pk__in=ids[:count])
    return found


def sign_listing(listing: actions.Listing) -> str:
    """For a hidden field. The gaps between ids compress well: a run of a million is a few kB."""
    steps = {state: [b - a for a, b in pairwise([0, *ids])] for state, ids in listing.items()}
    return signing.dumps(steps, salt=_SALT, compress=True)


def unsign_listing(field: str) -> actions.Listing:
    steps = signing.loads(field, salt=_SALT)
    return {state: list(accumulate(its)) for state, its in steps.items()}


def offered(request: HttpRequest, explanation: Explanation) -> list[Action]:
    """Those that the user may take and that would change something."""
    job, now = explanation.job, explanation.now
    waiting = job.state == State.WAITING
    pointless = {
        "retry": waiting and not (job.attempts or job.crashes),
        "run_now": explanation.wait or (isinstance(job.not_before, int) and job.not_before <= now),
        "cancel": job.cancelled,
    }
    return [
        action
        for action in BY_NAME.values()
        if job.state in action.states
        and not pointless.get(action.name)
        and base.may(request, action.permission)
    ]
