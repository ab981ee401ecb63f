from datetime import timedelta

import pytest
from django.utils import timezone

from porch_django.jobs import GiveUp, job
from porch_django.models import Job
from porch_django.testing import drain
from tests.app.models import Note


def enqueue(function, **options):
    return job(f"steps.{function.__name__}", **{"backoff": 60, **options})(function).enqueue()


def drain_for(**duration):
    return drain(until=timezone.now() + timedelta(**duration), raise_errors=False)


def fails_at_once(function, reason, **options):
    enqueue(function, **options)
    with pytest.raises(GiveUp, match=reason):
        drain()
    assert [*Job.objects.values_list("state", "attempts")] == [("failed", 1)]


def write(text):
    return Note.objects.create(text=text).text


def notes():
    return [*Note.objects.order_by("pk").values_list("text", flat=True)]
