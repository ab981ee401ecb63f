from types import SimpleNamespace

import pytest
from asgiref.sync import async_to_sync
from django.contrib.auth.models import AnonymousUser, Group, User
from django.db import models
from django.template import Context, Template
from django.test.utils import isolate_apps
from django.utils.functional import SimpleLazyObject

from porch_django import flags
from porch_django.flags.rules import bucket
from porch_django.models import Flag
from porch_django.testing import override_flags
from tests.flags.conftest import clean_registry, no_timed_refresh  # noqa: F401
from tests.flags.helpers import LIST, edit, form_of

pytestmark = pytest.mark.django_db


class Team:
    def __init__(self, pk):
        self.pk = pk


SEVENS = {
    "user": User(pk=7),
    "lazy": SimpleLazyObject(lambda: User(pk=7)),
    "token": SimpleNamespace(pk=7, is_authenticated=True),
    "number": 7,
    "text": "7",
    "group": Group(pk=7),
    "team": Team(7),
}
USERS = {"user", "lazy", "token", "number", "text"}


def sevens():
    return {kind for kind, actor in SEVENS.items() if flags.is_on("banner", actor)}


@pytest.mark.parametrize(
    ("listed", "matched"),
    [("group", {"group"}), ("team", {"team"}), ("user", USERS), ("lazy", USERS), ("text", SEVENS)],
)
def test_an_object_matches_its_own_model_and_a_bare_id_any(listed, matched):
    flags.set("banner", True, actors=[SEVENS[listed]])
    assert sevens() == set(matched)
    for read_back in (Flag.objects.get().actors, Flag.objects.get().state.actors):
        flags.set("banner", True, actors=[*read_back, 8])
        assert sevens() == set(matched)


@isolate_apps("tests.app")
def test_a_proxy_is_its_model():
    class Customer(User):
        class Meta:
            app_label = "app"
            proxy = True

    flags.set("banner", True, actors=[Customer(pk=7)])
    assert sevens() == USERS


@isolate_apps("tests.app")
def test_a_child_model_is_its_parent_where_they_share_an_id():
    class Customer(User):
        class Meta:
            app_label = "app"

    class Supplier(User):
        number = models.IntegerField(primary_key=True)

        class Meta:
            app_label = "app"

    flags.set("banner", True, actors=[Customer(pk=7)])
    assert sevens() == USERS
    flags.set("banner", True, actors=[User(pk=7)])
    assert flags.is_on("banner", Customer(pk=7))
    assert not flags.is_on("banner", Supplier(number=7))


@pytest.mark.parametrize("make", [lambda: SimpleLazyObject(lambda: None), lambda: False])
def test_false_and_a_lazy_none_are_no_actor(rf, make):
    flags.set("banner", True, percent=99.99)
    request = rf.get("/")
    request.user = make()
    assert not flags.is_on("banner", request.user) and not flags.is_on("banner", request)


def test_an_id_that_looks_like_an_object_is_still_an_id(admin_client):
    flags.set("banner", True, actors=["auth.user:7"])
    edit(admin_client, "banner", actors="auth.user:7 8")
    assert sevens() == set() and flags.is_on("banner", "auth.user:7")


def test_a_bucket_goes_by_the_id_alone():
    for hundredths, matched in [(0, set()), (1, set(SEVENS))]:
        flags.set("banner", True, percent=(bucket("banner", "7") + hundredths) / 100)
        assert sevens() == matched


def test_the_admin_shows_and_keeps_each_entrys_model(admin_client):
    group = Group.objects.create(pk=7)
    flags.set("banner", True, actors=[group, Team(7)])
    page = admin_client.get(f"{LIST}detail/?name=banner&actor=auth.group:7").text
    assert "On for 1 group and 1 " in page and "They are listed" in page
    assert "A bare id matches any actor" not in page
    typed = form_of(admin_client, "banner")[1]["actors"]
    edit(admin_client, "banner", actors=f"{typed} 8 Auth.Group:9")
    assert sevens() == {"group", "team"}
    assert flags.is_on("banner", Group(pk=9)) and not flags.is_on("banner", 9)
    assert "A bare id matches any actor" in admin_client.get(f"{LIST}detail/?name=banner").text
    url, data = form_of(admin_client, "banner")
    assert "be the id of" in admin_client.post(url, data | {"actors": "auth.group:x"}).text


@pytest.mark.parametrize("rollout", [{"actors": [7]}, {"segments": ["staff"]}, {"percent": 99.99}])
def test_a_request_stands_for_its_user(rf, rollout):
    flags.segment("staff")(lambda user: user.is_staff)
    flags.set("banner", True, **rollout)
    request = rf.get("/")
    assert not flags.is_on("banner", request)
    for user, on in [(AnonymousUser(), False), (User(pk=7, is_staff=True), True)]:
        request.user = user
        assert flags.is_on("banner", request) is on
        assert async_to_sync(flags.ais_on)("banner", request) is on


@pytest.mark.parametrize(
    "actor",
    [object(), print, User(pk=7).get_username, (n for n in [7]), {7}, User.objects.none()],
    ids=lambda actor: type(actor).__name__,
)
@pytest.mark.parametrize("percent", [None, 50])
def test_an_object_with_no_lasting_id_is_refused(actor, percent):
    flags.set("banner", True, percent=percent)
    for check in (flags.is_on, async_to_sync(flags.ais_on)):
        with pytest.raises(TypeError, match="no lasting id"):
            check("banner", actor)
    with pytest.raises(TypeError, match="no lasting id"):
        flags.set("banner", True, actors=[actor])


def test_a_lazy_actor_is_looked_at_only_for_a_rollout():
    flags.set("banner", True)
    assert flags.is_on("banner", SimpleLazyObject(lambda: 1 / 0))
    flags.set("banner", True, percent=50)
    with pytest.raises(TypeError, match="no lasting id"):
        flags.is_on("banner", SimpleLazyObject(object))


@pytest.mark.parametrize("overrides", [{}, {"banner": True}])
def test_a_default_must_be_true_or_false(overrides):
    template = Template('{% load porch %}{% flag "banner" default="false" %}')
    with override_flags(overrides):
        for check in (flags.is_on, async_to_sync(flags.ais_on)):
            with pytest.raises(TypeError, match="True or False"):
                check("banner", default="false")
        with pytest.raises(TypeError, match="True or False"):
            template.render(Context())
