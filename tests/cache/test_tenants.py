"""No tenant gets another's value: async calls make their keys where Django's backends do."""

import sys
import threading

import pytest
from asgiref.sync import async_to_sync
from django.db import connection
from django.utils.functional import lazy

from tests.cache.test_backend import SCRIPT, outcome
from tests.processes import Children, database_url

request_thread = threading.local()


def tenant():
    return getattr(request_thread, "tenant", "public")


def key_function(key, prefix, version):
    return f"{tenant()}:{version}:{key}"


class PerTenant:
    def make_key(self, key, version=None):
        return tenant() + super().make_key(key, version)


SETUPS = {
    "key function": {"KEY_FUNCTION": key_function},
    "lazy prefix": {"KEY_PREFIX": lazy(tenant, str)()},
    "subclass": {},
}


@pytest.fixture
def switch(monkeypatch):
    return lambda name: monkeypatch.setattr(request_thread, "tenant", name, raising=False)


@pytest.mark.parametrize("setup", SETUPS)
def test_every_async_method_uses_its_own_tenants_keys(make, backend, switch, setup):
    kind = type("Subclass", (PerTenant, backend), {}) if setup == "subclass" else backend
    cache = make(SETUPS[setup], kind)
    for name, *args in SCRIPT:
        if name == "clear":
            continue
        switch("a")
        expected = outcome(getattr(cache, name), args)
        switch("b")
        assert outcome(async_to_sync(getattr(cache, f"a{name}")), args) == expected, (name, args)

    def held(name):
        switch(name)
        return [cache.get_many([*"abcdefn", 6, "none", "zero"], version) for version in (1, 2, 3)]

    assert held("a") == held("b") != held("public") == [{}] * 3
    assert cache.stats()["entries"] == 2 * sum(map(len, held("a")))


def test_a_lazy_key_is_read_on_the_requests_thread(cache, switch):
    for name in "ab":
        switch(name)
        assert async_to_sync(cache.aget_or_set)(lazy(tenant, str)(), name) == name


PROJECT = """
import asyncio, sys
import dj_database_url, django
from django.conf import settings

settings.configure(
    ALLOWED_HOSTS=["*"],
    DATABASES={
        "default": dj_database_url.parse(sys.argv[1], engine="django_tenants.postgresql_backend")
    },
    INSTALLED_APPS=["django.contrib.contenttypes", "porch_django"],
    CACHES={
        "default": {
            "BACKEND": f"porch_django.cache.{sys.argv[2]}",
            "KEY_FUNCTION": "django_tenants.cache.make_key",
        }
    },
    MIDDLEWARE=["__main__.choose_schema"],
    ROOT_URLCONF="__main__",
)
django.setup()

import httpx
from asgiref.sync import sync_to_async
from django.core.asgi import get_asgi_application
from django.core.cache import cache
from django.db import connection
from django.http import HttpResponse
from django.urls import path

def choose_schema(get_response):
    def middleware(request):
        connection.set_schema(request.get_host())
        return get_response(request)
    return middleware

def search_path():
    with connection.cursor() as cursor:
        cursor.execute("SHOW search_path")
        return cursor.fetchone()[0].split(",")[0]

async def view(request):
    computed = await cache.aget_or_set("k", sync_to_async(search_path))
    return HttpResponse(f"{computed}={await sync_to_async(cache.get)('k')}")

urlpatterns = [path("", view)]

async def main():
    async with httpx.AsyncClient(transport=httpx.ASGITransport(get_asgi_application())) as client:
        print(*[(await client.get(f"http://{host}/")).text for host in "abab"])

asyncio.run(main())
"""


@pytest.mark.slow
@pytest.mark.skipif(connection.vendor != "postgresql", reason="django-tenants needs PostgreSQL")
def test_django_tenants_under_asgi(db, tmp_path, backend):
    pytest.importorskip("django_tenants")
    pytest.importorskip("httpx")
    with Children(tmp_path) as children:
        child = children.start(sys.executable, "-c", PROJECT, database_url(), backend.__name__)
        assert child.wait() == 0
    assert child.log.split() == ["a=a", "b=b", "a=a", "b=b"]
