from uuid import uuid4

import pytest
from asgiref.sync import async_to_sync
from django.http import HttpResponse
from django.test import AsyncClient, Client
from django.urls import path
from django.views.decorators.cache import cache_page

from porch_django import flags
from porch_django.flags import visitors
from porch_django.flags.rules import bucket

pytestmark = [pytest.mark.django_db, pytest.mark.urls(__name__)]

NAMES = [f"flag{n}" for n in range(30)]


def answers(request):
    return HttpResponse(" ".join(name for name in NAMES if flags.is_on(name, request)))


async def async_answers(request):
    return HttpResponse(" ".join([name for name in NAMES if await flags.ais_on(name, request)]))


urlpatterns = [
    path("", answers),
    path("async", async_answers),
    path("cached", cache_page(60)(answers)),
    path("async-cached", cache_page(60)(async_answers)),
    path("gated", cache_page(60)(flags.required("beta")(answers))),
]
SIGN_IN = [
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
]


@pytest.fixture(autouse=True)
def middleware(settings):
    settings.MIDDLEWARE = ["porch_django.flags.VisitorMiddleware"]
    locmem = "django.core.cache.backends.locmem.LocMemCache"
    settings.CACHES = {"default": {"BACKEND": locmem, "LOCATION": uuid4().hex}}


@pytest.fixture
def halves():
    for name in NAMES:
        flags.set(name, True, percent=50)


def share_of(key):
    return " ".join(name for name in NAMES if bucket(name, str(key)) < 5000)


@pytest.mark.parametrize("asynchronous", [False, True])
def test_a_visitor_keeps_their_place(halves, asynchronous):
    get = async_to_sync(AsyncClient().get) if asynchronous else Client().get
    first, second = (get("/async" if asynchronous else "/") for _ in range(2))
    cookie = first.cookies[visitors.COOKIE]
    assert first.text == second.text == share_of(cookie.value.partition(":")[0])
    assert cookie["httponly"] and not second.cookies
    assert first["Vary"] == second["Vary"] == "Cookie"


def test_a_visitor_cannot_choose_their_id(halves, client):
    client.cookies[visitors.COOKIE] = "7"
    response = client.get("/", secure=True)
    cookie = response.cookies[visitors.COOKIE]
    assert response.text == share_of(cookie.value.partition(":")[0]) != share_of(7)
    assert cookie["secure"]


def test_only_a_percentage_needs_the_cookie_or_reaches_a_visitor(client):
    flags.segment("customers")(lambda user: not getattr(user, "is_staff", False))
    flags.set("flag0", True)
    flags.set("flag1", False, percent=50)
    flags.set("flag2", True, percent=0, actors=[7], segments=["customers"])
    response = client.get("/")
    assert (response.text, response.cookies, response.get("Vary")) == ("flag0", {}, None)


def test_a_user_goes_by_their_own_id(halves, settings, admin_user):
    settings.MIDDLEWARE += SIGN_IN
    client = Client()
    assert visitors.COOKIE in client.get("/").cookies
    client.force_login(admin_user)
    assert client.get("/").text == share_of(admin_user.pk)


def test_without_the_middleware_a_visitor_is_no_actor(halves, settings, client):
    settings.MIDDLEWARE = []
    assert client.get("/").text == ""


@pytest.mark.parametrize("address", ["/cached", "/async-cached"])
def test_a_cached_view_gives_nobody_anothers_answers(halves, settings, admin_user, address):
    settings.MIDDLEWARE += SIGN_IN
    user = Client()
    user.force_login(admin_user)
    for _ in range(2):
        assert user.get(address).text == share_of(admin_user.pk)
        response = Client().get(address)
        assert response.text == share_of(response.cookies[visitors.COOKIE].value.partition(":")[0])


@pytest.mark.parametrize("place", [0, 1], ids=["above the cache", "below the cache"])
def test_the_sites_cache_gives_nobody_anothers_answers(halves, settings, place):
    stack = [f"django.middleware.cache.{name}CacheMiddleware" for name in ("Update", "FetchFrom")]
    settings.MIDDLEWARE = [*stack[:place], *settings.MIDDLEWARE, *stack[place:]]
    for client in (Client(), Client()):
        first, second = client.get("/"), client.get("/")
        key = first.cookies[visitors.COOKIE].value.partition(":")[0]
        assert first.text == second.text == share_of(key)


def test_a_cached_view_is_opened_only_to_those_in_the_rollout(settings, admin_user):
    settings.MIDDLEWARE = SIGN_IN
    flags.set("beta", True, actors=[admin_user])
    tester = Client()
    tester.force_login(admin_user)
    assert tester.get("/gated").status_code == 200
    assert Client().get("/gated").status_code == 404


def test_a_page_that_is_the_same_for_everyone_is_still_cached(client):
    flags.set("flag0", True)
    assert client.get("/cached").text == "flag0"
    flags.set("flag0", False)
    assert client.get("/cached").text == "flag0"
