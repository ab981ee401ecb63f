"""Warm flag checks beside django-waffle's, which reads from Django's default in-memory cache."""

import itertools

import waffle
from django.contrib.auth.models import User
from django.db import connection
from django.http import HttpRequest
from django.test.utils import CaptureQueriesContext

from benchmarks.measures import Figures, pairs
from porch_django import flags

_USERS = 1000


def checks(size: int) -> Figures:
    flags.set("plain", True)
    flags.set("rollout", True, percent=50)
    waffle.get_waffle_switch_model().objects.create(name="plain", active=True)
    waffle.get_waffle_flag_model().objects.create(name="rollout", percent=50)
    users = User.objects.bulk_create(User(username=f"user{n}") for n in range(_USERS))
    # Requests are reused, in waffle's favour: it remembers a request's draw.
    requests = [HttpRequest() for _ in users]
    for request, user in zip(requests, users, strict=True):
        request.user = user

    for answers in (
        {flags.is_on("rollout", user) for user in users},
        {waffle.flag_is_active(request, "rollout") for request in requests},
    ):
        if answers != {True, False}:
            raise RuntimeError(f"A rollout to half the users answered only {answers}.")
    if not (flags.is_on("plain") and waffle.switch_is_active("plain")):
        raise RuntimeError("A flag that was turned on reads as off.")

    loops = {
        "plain": (
            pairs.loop("check('plain')", check=flags.is_on),
            pairs.loop("check('plain')", check=waffle.switch_is_active),
        ),
        "percentage": (
            pairs.loop("check('rollout', next(u))", check=flags.is_on, u=itertools.cycle(users)),
            pairs.loop(
                "check(next(r), 'rollout')",
                check=waffle.flag_is_active,
                r=itertools.cycle(requests),
            ),
        ),
    }
    figures: Figures = {}
    for label, (ours, theirs) in loops.items():
        figures |= pairs.compare(label, ours, theirs, size)
        figures[f"{label}/warm queries"] = _warm_queries(ours)
    return figures


def _warm_queries(run: pairs.Loop) -> int:
    """The fewest in three bursts, since the refresh that comes once a second may fall in one."""
    counts = []
    for _ in range(3):
        with CaptureQueriesContext(connection) as queries:
            run([""] * 1000)
        counts.append(len(queries))
    return min(counts)
