from collections import Counter

import pytest
from asgiref.sync import async_to_sync
from django.contrib.auth.models import AnonymousUser, User
from django.core.exceptions import ImproperlyConfigured
from django.http import Http404
from django.template import Context, Template
from django.test import SimpleTestCase
from django.utils.functional import SimpleLazyObject

from porch_django import flags
from porch_django.flags.overrides import override_flags
from porch_django.flags.rules import bucket
from porch_django.jobs import job
from porch_django.testing import drain
from tests.app.models import Note


@job("flags.note_answer")
def note_answer(user_id):
    Note.objects.create(text=flags.is_on("banner", User.objects.get(pk=user_id)))


def test_the_hash_is_frozen():
    assert [bucket("banner", "42"), bucket("checkout", "zoë")] == [948, 5713]


def test_buckets_are_even_and_independent():
    pairs = Counter(
        (bucket("a", str(i)) // 2500, bucket("b", str(i)) // 2500) for i in range(32_000)
    )
    assert len(pairs) == 16 and all(1850 < count < 2150 for count in pairs.values())


def test_a_growing_rollout_keeps_its_users(db):
    earlier = set()
    for percent in (0, 10, 50, 100):
        flags.set("banner", True, percent=percent)
        now = {i for i in range(2000) if flags.is_on("banner", i)}
        assert earlier <= now and abs(len(now) - percent * 20) < 60
        assert flags.is_on("banner") == (percent == 100)
        earlier = now


def test_the_edge_of_a_percentage(db):
    for hundredths, on in [(0, False), (1, True)]:
        flags.set("banner", True, percent=(bucket("banner", "42") + hundredths) / 100)
        assert {flags.is_on("banner", actor) for actor in (42, "42", User(pk=42))} == {on}


def test_off_wins_and_what_is_left_out_stays(db):
    flags.set("banner", False, actors=[User(pk=1), "None", "AnonymousUser"])
    assert not flags.is_on("banner", 1)
    flags.set("banner", True)
    assert flags.is_on("banner", 1)
    assert not any(flags.is_on("banner", actor) for actor in (2, None, AnonymousUser()))
    flags.set("banner", True, actors=None)
    assert flags.is_on("banner")


def test_faulty_segments_match_nobody_and_are_logged_once(db, caplog):
    flags.segment("broken")(lambda actor: 1 / 0)
    flags.segment("even")(lambda actor: actor % 2 == 0)
    flags.set("banner", True, segments=["broken", "gone", "even"])
    assert [flags.is_on("banner", i) for i in range(4)] == [True, False, True, False]
    assert len(caplog.records) == 2


def test_defaults(db):
    assert not flags.is_on("banner")
    assert flags.declare("Banner", default=True).is_on()
    assert flags.is_on(" BANNER ") and not flags.is_on("banner", default=False)
    with pytest.raises(ImproperlyConfigured, match="different defaults"):
        flags.declare("banner")


@pytest.mark.parametrize("staff", [True, False])
def test_every_way_of_asking_agrees(transactional_db, rf, staff):
    pk = User.objects.create(username="u", is_staff=staff).pk
    flags.segment("staff")(lambda user: User.objects.get(pk=user.pk).is_staff)
    flags.set("banner", True, segments=["staff"])

    def user():
        return SimpleLazyObject(lambda: User.objects.get(pk=pk))

    def served(view):
        request = rf.get("/")
        request.user = user()
        try:
            return view(request)
        except Http404:
            return False

    async def in_loop():
        return flags.is_on("banner", user())

    @flags.required("banner")
    async def async_view(request):
        return True

    template = Template('{% load porch %}{% flag "banner" user as b %}{{ b }}')
    assert template.render(Context({"user": user()})) == str(staff)
    assert served(flags.required("banner")(lambda request: True)) is staff
    assert served(async_to_sync(async_view)) is staff
    assert async_to_sync(in_loop)() is staff
    note_answer.enqueue(pk)
    drain()
    assert Note.objects.get().text == str(staff)


@override_flags({"Banner": True, "other": True})
class Overrides(SimpleTestCase):
    def test_they_nest(self):
        with override_flags({"banner": False}):
            assert (flags.is_on("banner"), flags.is_on("other")) == (False, True)
        assert flags.is_on("banner")

    @override_flags({"banner": False})
    async def test_on_an_async_function(self):
        assert not await flags.ais_on("banner")
