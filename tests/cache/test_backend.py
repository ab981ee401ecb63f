"""What Django expects of any cache."""

import asyncio
import contextvars
import threading
import warnings
from decimal import Decimal

import pytest
from asgiref.sync import async_to_sync
from django.contrib.auth.models import Group
from django.core.cache import CacheKeyWarning, caches
from django.core.cache.backends.locmem import LocMemCache
from django.core.exceptions import SynchronousOnlyOperation
from django.http import HttpResponse
from django.template import Context, Template
from django.utils.safestring import mark_safe
from django.views.decorators.cache import cache_page

SCRIPT = [
    ("get", "a", "fallback"),
    ("set", "a", 1),
    ("add", "a", 2),
    ("add", "b", [2]),
    ("add", "zero", 1, 0),
    ("has_key", "zero"),
    ("incr", "a", 10),
    ("decr", "a", 3),
    ("incr", "absent"),
    ("incr", "b"),
    ("set", "none", None),
    ("get", "none", "fallback"),
    ("get_or_set", "none", 5),
    ("get_or_set", "c", dict),
    ("get_or_set", "d", "plain"),
    ("get_or_set", "zero", list, 0),
    ("set_many", {"e": 5, 6: Decimal(6)}),
    ("incr", "6"),
    ("touch", "e", None),
    ("touch", "absent"),
    ("touch", "d", 0),
    ("get_many", ["a", "b", "c", "d", "e", 6, "none", "zero"]),
    ("delete", "e"),
    ("delete", "e"),
    ("delete_many", ["b", "absent"]),
    ("incr_version", "a"),
    ("get", "a"),
    ("get", "a", None, 2),
    ("decr_version", "a", 1, 2),
    ("incr_version", "absent"),
    ("set_many", {"a": "v3", "n": 1}, 60, 3),
    ("set", "f", "v3", 60, 3),
    ("add", "a", "ignored", 60, 3),
    ("incr", "n", 1, 3),
    ("touch", "n", 60, 3),
    ("has_key", "n", 3),
    ("get_or_set", "a", list, 60, 3),
    ("delete", "a", 3),
    ("get_many", ["a", "f", "n"], 3),
    ("close",),
    ("get_many", ["a", "b", "e", "f"]),
    ("clear",),
    ("has_key", "a"),
]


def outcome(method, args):
    try:
        return method(*args)
    except (TypeError, ValueError) as error:
        return type(error)


@pytest.mark.parametrize("form", ["sync", "async"])
def test_every_method_answers_as_locmem_does(make, form):
    cache, reference = make(), make(backend=LocMemCache)
    for name, *args in SCRIPT:
        ours = getattr(cache, name) if form == "sync" else async_to_sync(getattr(cache, f"a{name}"))
        assert outcome(ours, args) == outcome(getattr(reference, name), args), (name, args)


def test_incr_keeps_the_expiry_and_the_place(make, at):
    cache = make(MAX_ENTRIES=2)
    at(0)
    cache.set_many({"a": 1, "b": 1}, 1)
    at(1000)
    assert [cache.incr("b"), cache.incr("a")] == [2, 2]
    cache.set("c", 1)
    assert "a" not in cache
    at(1001)
    with pytest.raises(ValueError, match="Key 'b' not found"):
        cache.incr("b")


@pytest.mark.parametrize("text", ["plain " * 9, "é" * 9, mark_safe("<b>")])
@pytest.mark.only("fifo")
def test_text_is_stored_as_it_is(cache, text):
    cache.set("k", text)
    assert cache.get("k") is text


@pytest.mark.parametrize(
    "value", ["", "é\0\ud800%s", mark_safe("<b>"), b"\0\xff'\\", True, -5, -(2**63), 10**30, 1.5]
)
def test_a_value_comes_back_with_its_type(cache, value):
    cache.set("k", value)
    assert (cache.get("k"), type(cache.get("k"))) == (value, type(value))


@pytest.mark.parametrize("start", [0, -7, 2**61, -(2**61), 2**63 - 1, 0.5, True])
@pytest.mark.parametrize("delta", [0, -1, 2**61, -(2**61), 2**64, 0.25])
def test_incr_adds_as_python_does(cache, start, delta):
    cache.set("k", start)
    assert repr([cache.incr("k", delta), cache.get("k")]) == repr([start + delta] * 2)


def test_incr_version_replaces_what_the_new_version_held(cache):
    cache.set("k", "moved")
    cache.set("k", "replaced", version=2)
    assert [cache.incr_version("k"), cache.incr_version("k", 0, 2)] == [2, 2]
    with pytest.raises(ValueError, match="not found"):
        cache.incr_version("k")
    assert (cache.get("k"), cache.get("k", version=2)) == (None, "moved")


@pytest.mark.filterwarnings("ignore::django.core.cache.CacheKeyWarning")
def test_long_and_odd_keys_stay_apart(cache):
    keys = ["k" * 100_000 + "a", "k" * 100_000 + "b", "k", "K", "k ", "k\0", "\ud800", "'%s", ""]
    entries = {key: number for number, key in enumerate(keys)}
    assert (cache.set_many(entries), cache.get_many(keys)) == ([], entries)


class Label(str):
    pass


def test_a_caller_cannot_change_a_stored_value(cache):
    label = Label("x")
    label.notes = []
    cache.set_many({"label": label, "tuple": (label.notes,)})
    label.notes.append("after set")
    cache.get("label").notes.append("after get")
    cache.get_or_set("list", list).append("after get_or_set")
    assert (cache.get("label").notes, cache.get("tuple"), cache.get("list")) == ([], ([],), [])


def test_a_value_that_cannot_be_pickled_keeps_the_old_one(cache):
    cache.set("k", "old")
    with pytest.raises(TypeError, match="pickle"):
        cache.set("k", threading.Lock())
    assert cache.get("k") == "old"


@pytest.mark.django_db
def test_keys_that_need_the_database_are_not_silently_dropped(cache):
    keys = (f"k{Group.objects.count()}" for _ in range(1))
    with pytest.raises(SynchronousOnlyOperation):
        asyncio.run(cache.aget_many(keys))


@pytest.mark.django_db
def test_async_forms_can_store_a_queryset(cache):
    group = Group.objects.create(name="staff")

    async def store():
        await cache.aset("a", Group.objects.all())
        await cache.aadd("b", Group.objects.all())
        await cache.aset_many({"c": Group.objects.all()})
        await cache.aget_or_set("d", Group.objects.all)

    async_to_sync(store)()
    assert [list(cache.get(key)) for key in "abcd"] == [[group]] * 4


@pytest.mark.only("fifo")
def test_async_forms_with_plain_keys_stay_in_the_event_loop(cache):
    threads = set()

    class Value:
        def __reduce__(self):
            threads.add(threading.current_thread())
            return list, ()

    asyncio.run(cache.aset("k", Value()))
    assert threads == {threading.current_thread()}


def test_entries_are_shared_by_location_and_parted_by_prefix_and_version(make, backend):
    make().set("k", "v")
    assert make().get("k") == "v"
    assert make({"KEY_PREFIX": "other"}).get("k") is None
    assert make({"VERSION": 2}).get("k") is None
    assert make({"VERSION": 2}).get("k", version=1) == "v"
    assert backend("elsewhere", {}).get("k") is None


@pytest.mark.parametrize(
    ("name", "value"),
    [("key_prefix", "p"), ("version", 2), ("version", True), ("key_func", lambda *parts: "same")],
)
def test_key_settings_can_change_on_a_live_backend(make, name, value):
    cache, reference = make(), make(backend=LocMemCache)
    for backend in (cache, reference):
        setattr(backend, name, value)
    assert cache.make_and_validate_key("k") == reference.make_and_validate_key("k") != ":1:k"


def fold(key, prefix, version):
    return key.lower()


def test_key_functions_and_subclass_hooks_are_used(make, backend):
    class Folding(backend):
        def make_key(self, key, version=None):
            return key.lower()

    class Strict(backend):
        def validate_key(self, key):
            raise ValueError(key)

    make({"KEY_FUNCTION": f"{__name__}.fold"}).set("KEY", "v")
    assert make(backend=Folding).get("Key") == "v"
    with pytest.raises(ValueError, match=":1:fine"):
        make(backend=Strict).get("fine")


def test_keys_warn_exactly_when_locmem_warns(make):
    def warned(cache):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", CacheKeyWarning)
            for key in [*map(chr, range(300)), "k" * 247, "k" * 248]:
                cache.set(key, "v")
                cache.get(key)
        return [str(warning.message) for warning in caught]

    assert warned(make()) == warned(make(backend=LocMemCache)) != []


@pytest.fixture
def installed(settings, backend):
    settings.CACHES = {"default": {"BACKEND": f"porch_django.cache.{backend.__name__}"}}
    yield caches["default"]
    caches["default"].clear()


def test_entries_outlive_the_backend_object(installed):
    installed.set("k", "v")
    assert contextvars.Context().run(lambda: caches.create_connection("default").get("k")) == "v"


def test_cache_page(installed, rf):
    bodies = iter(["first", "second"])
    view = cache_page(60)(lambda request: HttpResponse(next(bodies)))
    assert [view(rf.get(path)).content for path in ["/", "/", "/b"]] == [
        b"first",
        b"first",
        b"second",
    ]
    assert installed.stats()["entries"] == 4  # A page and its list of headers, twice.


def test_template_fragments_stay_escaped_once(installed):
    template = Template("{% load cache %}{% cache 60 box %}<b>{{ word }}</b>{% endcache %}")
    assert template.render(Context({"word": "<"})) == "<b>&lt;</b>"
    assert template.render(Context({"word": "other"})) == "<b>&lt;</b>"
    assert installed.stats()["entries"] == 1
