import pytest
from asgiref.sync import async_to_sync
from django.http import HttpResponse
from django.test import AsyncClient, Client
from django.urls import path

from porch_django import flags
from porch_django.flags import visitors
from porch_django.flags.rules import bucket

pytestmark = [pytest.mark.django_db, pytest.mark.urls(__name__)]

NAMES = [f"flag{n}" for n in range(30)]


def answers(request):
    return HttpResponse(" ".join(name for name in NAMES if flags.is_on(name, request)))


async def async_answers(request):
    return HttpResponse(" ".join([name for name in NAMES if await flags.ais_on(name, request)]))


urlpatterns = [path("", answers), path("async", async_answers)]


@pytest.fixture(autouse=True)
def middleware(settings):
    settings.MIDDLEWARE = ["porch_django.flags.VisitorMiddleware"]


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
    settings.MIDDLEWARE += [
        "django.contrib.sessions.middleware.SessionMiddleware",
        "django.contrib.auth.middleware.AuthenticationMiddleware",
    ]
    client = Client()
    assert visitors.COOKIE in client.get("/").cookies
    client.force_login(admin_user)
    assert client.get("/").text == share_of(admin_user.pk)


def test_without_the_middleware_a_visitor_is_no_actor(halves, settings, client):
    settings.MIDDLEWARE = []
    assert client.get("/").text == ""
