"""Mending limits that would hold jobs for too long: after a deploy, a restore or a wrong clock."""

from django.db.models import F, Q

from porch_django.db.base import Dialect, chunked
from porch_django.models import Limit
from porch_django.queue import limits
from porch_django.queue.definitions import registry
from porch_django.queue.limits import REVIEW_NOW, spacing_ms
from porch_django.wake import pokes

# More than any leeway puts a start off by.
_SLACK_MS = 60_000


def repair(db: Dialect, now: int) -> None:
    in_use = Q(review_at__isnull=False) | Q(next_start__gt=now + _SLACK_MS)
    if not Limit.objects.using(db.alias).filter(in_use).exists():
        return  # Any job that is still held is a stray, which a runner's sweep sees.
    _follow_raised_rates(db, now)
    _bring_reviews_forward(db, now)
    while limits.free_strays(db):
        pokes.send(db.alias)


def _bring_reviews_forward(db: Dialect, now: int) -> None:
    """Those that were set while the clock ran fast."""
    distant = Limit.objects.using(db.alias).filter(
        Q(review_at__gt=now + _SLACK_MS), review_at__gt=F("next_start")
    )
    limits.slots_freed(db, list(distant.values_list("pk", flat=True)))


def _follow_raised_rates(db: Dialect, now: int) -> None:
    """Bring forward the next starts that were set under a slower rate than this code's."""
    paces = Limit.objects.using(db.alias).filter(rule="rate")
    distant = paces.filter(next_start__gt=now + _SLACK_MS)
    for kind in distant.values_list("kind", flat=True).distinct():
        if not (definition := registry.get(kind)):
            continue
        spacing = spacing_ms(rate) if (rate := definition.options.rate) else 0
        # `reserve_again` puts the next start off by up to two spacings.
        stale = paces.filter(kind=kind, next_start__gt=now + 2 * spacing + _SLACK_MS)
        for ids in chunked(list(stale.values_list("pk", flat=True))):
            with db.writing(impatient=True):
                # None is skipped: a runner that has just started is busy with these very rows.
                locked = stale.filter(pk__in=ids).order_by("pk").select_for_update()
                paces.filter(pk__in=list(locked.values_list("pk", flat=True))).update(
                    next_start=now + spacing, review_at=REVIEW_NOW
                )
