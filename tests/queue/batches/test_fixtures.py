"""Batches through `dumpdata` and `loaddata`."""

import pytest
from django.core.management import call_command

from porch_django import jobs, models
from porch_django.db import dialects
from porch_django.jobs import Batch, BatchStatus
from porch_django.models import Job
from porch_django.queue.batches import counts, members
from porch_django.testing import drain

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize("order", [("Batch", "BatchCount", "Job"), ("Job", "BatchCount", "Batch")])
def test_a_batch_goes_on_in_a_database_whose_jobs_have_the_same_ids(app, tmp_path, order):
    waiter, path = jobs.enqueue("waiter", delay=3600), tmp_path / "dump.json"
    success, part = app.callback.prepare("success"), app.part.prepare
    batch = Batch(members.create("a", [part(0)], on_success=success, waiter_id=waiter.id))
    batch.add([part(1)])
    call_command("dumpdata", *(f"porch.{name}" for name in order), output=path, verbosity=0)
    for name in order:
        getattr(models, name).objects.all().delete()
    Job.objects.create(pk=waiter.id, kind="bystander", payload="{}", not_before=2**60)
    for _ in range(2):
        call_command("loaddata", path, verbosity=0)
        assert batch.status() == BatchStatus("running", 2, 2, 0, 0, 0)
    drain()
    assert app.called == [("success", "succeeded")]
    assert dict(Job.objects.values_list("kind", "not_before")) == {"bystander": 2**60, "waiter": 0}


def test_a_batch_that_has_moved_on_is_not_set_back(app, tmp_path):
    batch = app.create(1)
    batch.add([app.part.prepare(1)])
    call_command("dumpdata", "porch", output=tmp_path / "dump.json", verbosity=0)
    drain()
    counts.fold(dialects.current(), batch.id)
    call_command("loaddata", tmp_path / "dump.json", verbosity=0)
    assert batch.status() == BatchStatus("succeeded", 2, 0, 2, 0, 0)
    drain()
    assert app.called == [("success", "succeeded")]
