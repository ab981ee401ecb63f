import json
import random
import uuid

import pytest
from django.contrib.auth.models import User
from django.db.models import QuerySet

from porch_django import flags
from porch_django.flags import history
from porch_django.models import Flag
from porch_django.signals import flag_changed

pytestmark = pytest.mark.django_db


def stored_bytes():
    return len(json.dumps(list(history.entries().order_by().values_list("before", "after"))))


def test_history_grows_with_the_changes_and_not_with_the_list():
    actors = [uuid.UUID(int=n) for n in range(500)]
    flags.set("banner", True, actors=actors)
    start = stored_bytes()
    for n in range(20):
        actors.insert(7 * n, uuid.UUID(int=1000 + n))
        flags.set("banner", bool(n % 2), actors=actors)
    assert stored_bytes() - start < 20 * 400
    assert set(history.entries()[0].state_after.actors) == set(map(str, actors))


def test_every_line_gives_back_both_of_its_states_whatever_came_between():
    def now():
        row = Flag.objects.first()
        return row and (row.on, set(row.state.actors))

    pick, expected = random.Random(1), {}
    people = [*map(str, range(12)), *(User(pk=n) for n in range(12))]
    listed = set(range(13))
    for step in range(90):
        listed ^= set(pick.sample(range(24), pick.choice([0, 1, 1, 2])))
        before = now()
        if step == 50:
            Flag.objects.all().delete()
        elif step in (30, 70):
            QuerySet(Flag).update(actors=list(range(15)))  # Unrecorded, as plain SQL is.
            continue
        else:
            flags.set("banner", bool(step % 2), actors=[people[n] for n in listed])
        expected[history.last_id("banner")] = [before, now()]
    lines = list(history.entries())
    assert sum("depth" in str(line.before) for line in lines) > 30
    for line in lines:
        states = line.state_before, line.state_after
        assert [state and (state.on, set(state.actors)) for state in states] == expected[line.pk]


def test_a_description_is_recorded_but_sends_no_signal(django_capture_on_commit_callbacks):
    heard = []

    def hear(**kwargs):
        heard.append(kwargs)

    Flag.objects.create(name="banner", description="Old")
    flag_changed.connect(hear)
    with django_capture_on_commit_callbacks(execute=True):
        Flag.objects.update(description="New")
    flag_changed.disconnect(hear)
    assert [side.description for side in history.entries()[0].revisions()] == ["Old", "New"]
    assert heard == []
