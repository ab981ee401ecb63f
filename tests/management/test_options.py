"""An option that is given twice is never dropped."""

import pytest
from django.core.management import CommandError, call_command

from porch_django.jobs import job
from porch_django.models import Job


@pytest.mark.parametrize("command", [["runjobs"], ["porch", "run"]])
def test_a_runner_serves_every_queue_that_is_named(transactional_db, command):
    handler = job("noop")(lambda: None)
    for queue in "abcd":
        handler.using(queue=queue).enqueue()
    call_command(*command, "--once", "--queues", "a", "--queues=b,c")
    assert Job.objects.get().queue == "d"


def test_an_action_takes_every_queue_that_is_named(db):
    for queue in "abc":
        Job.objects.create(kind="mail", payload="{}", queue=queue, state="failed")
    call_command("porch", "retry", "--queue", "a", "--queue", "b")
    assert Job.objects.get(state="failed").queue == "c"


@pytest.mark.parametrize(
    "typed",
    [
        "porch discard --noinput --kind other --kind mail",
        "porch discard --noinput --all --state waiting --state failed",
        "runjobs --once --threads 1 --threads 2",
    ],
)
def test_two_values_for_an_option_that_takes_one_are_refused(db, typed):
    Job.objects.create(kind="mail", payload="{}", state="failed")
    with pytest.raises(CommandError, match="give it once"):
        call_command(*typed.split())
    assert Job.objects.exists()
