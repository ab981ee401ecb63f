"""Whichever way a flag is edited, no step gives it to someone unless that step asked for it."""

from contextlib import contextmanager
from dataclasses import dataclass

import pytest
from django.contrib.auth.models import Group, User
from django.db import transaction
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)

from porch_django import flags
from porch_django.flags import history, registry
from porch_django.flags.rules import bucket
from porch_django.models import Flag
from tests.flags.helpers import LIST, edit, porch_flag

NAME = "banner"
ACTORS = {
    "visitor": None,
    **{f"user {pk}": User(pk=pk, is_staff=pk == 3) for pk in (1, 2, 3, 4)},
    "group 1": Group(pk=1),
}
EVERYONE = frozenset(ACTORS)

percents = st.sampled_from([0, 50, 100])
ids = st.lists(st.sampled_from(["1", "2"]), max_size=2, unique=True)
objects = st.lists(st.sampled_from([ACTORS["user 1"], ACTORS["group 1"], "2"]), max_size=2)
segments = st.sampled_from([[], ["staff"]])


def part(**columns):
    """One column and a value for it."""
    return st.one_of(st.tuples(st.just(column), values) for column, values in columns.items())


def named_by(column, value):
    """Those whom a value asks for."""
    if value is None or value == 100:
        return EVERYONE
    tests = {
        "percent": lambda actor: bucket(NAME, str(actor.pk)) < value * 100,
        "actors": lambda actor: actor in value or str(actor.pk) in value,
        "segments": lambda actor: value and getattr(actor, "is_staff", False),
    }
    return {who for who, actor in ACTORS.items() if actor and tests[column](actor)}


def audience():
    return {who for who, actor in ACTORS.items() if flags.is_on(NAME, actor)}


@dataclass
class Seen:
    on: bool
    has_it: set
    would_have_it: set  # If it were switched on.

    @classmethod
    def now(cls):
        has_it, row = audience(), Flag.objects.filter(name=NAME).first()
        with transaction.atomic():
            flags.set(NAME, True)
            seen = cls(bool(row.on if row else has_it), has_it, audience())
            transaction.set_rollback(True)
        return seen


def has_row(machine):
    return Flag.objects.exists()


class Editing(RuleBasedStateMachine):
    def __init__(self, client):
        super().__init__()
        self.client = client
        self.past = []  # Each side of a history line, and what was seen then.
        self.transaction = transaction.atomic()
        self.transaction.__enter__()

    def teardown(self):
        transaction.set_rollback(True)
        self.transaction.__exit__(None, None, None)

    @initialize(default=st.booleans())
    def declare(self, default):
        registry.defaults.clear()
        flags.declare(NAME, default=default)
        self.seen = Seen.now()

    @contextmanager
    def step(self, *, on=None, adds=frozenset()):
        """A step that asks to switch the flag on or off, and to add these to its rollout."""
        before, lines = self.seen, history.entries().count()
        yield
        after = self.seen = Seen.now()
        assert after.would_have_it <= before.would_have_it | adds
        if before.on if on is None else on:
            assert after.has_it <= before.would_have_it | adds
        else:
            assert not after.has_it
        if history.entries().count() > lines:
            line = history.entries()[0]
            sides = {"before": before, "after": after}
            self.past += [(line.pk, s, seen) for s, seen in sides.items() if getattr(line, s)]

    @rule(
        on=st.booleans(),
        change=part(
            percent=st.none() | percents, actors=st.none() | objects, segments=st.none() | segments
        ),
    )
    def set(self, on, change):
        with self.step(on=on, adds=named_by(*change)):
            flags.set(NAME, on, **dict([change]))
        if change[1] is not None:
            assert named_by(*change) <= self.seen.would_have_it

    @precondition(has_row)
    @rule(change=part(percent=percents, actors=ids, segments=segments), bulk=st.booleans())
    def orm(self, change, bulk):
        with self.step(adds=named_by(*change)):
            if bulk:
                Flag.objects.update(**dict([change]))
            else:
                setattr(flag := Flag.objects.get(), *change)
                flag.save()

    @rule(on=st.booleans())
    def command_switch(self, on):
        with self.step(on=on):
            porch_flag(NAME, "on" if on else "off")

    @rule(percent=percents)
    def command_percent(self, percent):
        with self.step(on=True if percent else None, adds=named_by("percent", percent)):
            porch_flag(NAME, f"{percent}%")

    @rule(on=st.booleans())
    def admin_switch(self, on):
        with self.step(on=on):
            self.client.post(f"{LIST}switch/", {"name": NAME, "on": int(on)})
        assert self.seen.on is on

    @rule(change=part(percent=percents, actors=ids, segments=segments))
    def admin_form(self, change):
        column, value = change
        with self.step(adds=named_by(*change)):
            text = str(value or "") if column == "percent" else ", ".join(value)
            edit(self.client, NAME, **{column: text})

    @precondition(lambda self: self.past)
    @rule(data=st.data())
    def admin_restore(self, data):
        line, side, then = self.past[data.draw(st.integers(0, len(self.past) - 1))]
        with self.step(on=then.on, adds=then.would_have_it):
            self.client.post(f"{LIST}restore/", {"change": line, "side": side})
        assert self.seen == then

    @precondition(has_row)
    @rule()
    def admin_delete(self):
        had_it = self.seen.has_it
        # With its row a flag loses its rollout, and whoever switches it on next starts afresh.
        with self.step(adds=EVERYONE):
            self.client.post(f"{LIST}{Flag.objects.get().pk}/delete/", {"post": "yes"})
        assert self.seen.has_it <= had_it


@pytest.mark.django_db
def test_no_step_gives_a_flag_to_someone_unasked(admin_client):
    flags.segment("staff")(lambda actor: getattr(actor, "is_staff", False))
    run_state_machine_as_test(
        lambda: Editing(admin_client), settings=settings(max_examples=20, stateful_step_count=12)
    )
