import io

import pytest
from django.core.management import CommandError, call_command

from porch_django.jobs import job
from porch_django.models import Job, Pause

pytestmark = pytest.mark.django_db


def paused():
    return set(Pause.objects.values_list("queue", flat=True))


@pytest.mark.parametrize(("typed", "meant"), [("mial", "mail"), ("import", "imports")])
def test_a_near_miss_pauses_nothing_unless_it_is_to_be_created(typed, meant):
    job("send", queue="mail")(lambda: None)
    Job.objects.create(kind="other", payload="{}", queue="Imports")
    with pytest.raises(CommandError, match=f"Did you mean '{meant}'.*--create"):
        call_command("porch", "pause", "default", typed)
    assert paused() == set()
    call_command("porch", "pause", typed, "--create")
    call_command("porch", "pause", typed)
    assert paused() == {typed}


def test_a_name_like_no_other_is_paused_with_a_warning():
    errors = io.StringIO()
    call_command("porch", "pause", "reports", stderr=errors)
    assert paused() == {"reports"}
    assert "Check its spelling" in errors.getvalue()


def test_a_near_miss_of_a_paused_queue_resumes_nothing():
    Pause.objects.bulk_create([Pause(queue="mail"), Pause(queue="default")])
    with pytest.raises(CommandError, match="Did you mean 'mail'"):
        call_command("porch", "resume", "default", "mial")
    assert paused() == {"mail", "default"}
