"""What was invalidated is not served, even if it was still being computed."""

import asyncio
import threading
from contextlib import suppress

import pytest

TOO_BIG = "x" * 101
INVALIDATIONS = {
    "delete": [("delete", "k")],
    "delete_many": [("delete_many", ["other", "k"])],
    "clear": [("clear",)],
    "set with no lifetime": [("set", "k", "v", 0)],
    "set_many with no lifetime": [("set_many", {"k": "v"}, 0)],
    "add with no lifetime": [("add", "k", "v", 0)],
    "touch with no lifetime": [("touch", "k", 0)],
    "oversized set": [("set", "k", TOO_BIG)],
    "oversized set_many": [("set_many", {"k": TOO_BIG})],
    "set, then evicted": [("set", "k", "v"), ("set", "other", "x" * 100)],
    "incr_version": [("incr_version", "k")],
    "decr_version": [("decr_version", "k")],
}


@pytest.fixture(params=["sync", "async"])
def call(request, make):
    """Calls a method on a backend object of its own, as each request has one."""

    def call(name, *args):
        cache = make(MAX_BYTES=100)
        if request.param == "sync":
            return getattr(cache, name)(*args)
        return asyncio.run(getattr(cache, f"a{name}")(*args))

    return call


@pytest.fixture
def begin(call, pool):
    """Starts computing a value for "k". Returns a function that ends that and gives the answer."""
    gates = []

    def begin(value):
        started, gate = threading.Event(), threading.Event()
        gates.append(gate)

        def compute():
            started.set()
            gate.wait()
            return value

        answer = pool.submit(call, "get_or_set", "k", compute)
        assert started.wait(5), "it waited for an older computation"
        return lambda: gate.set() or answer.result()

    yield begin
    for gate in gates:
        gate.set()


@pytest.fixture(params=INVALIDATIONS)
def invalidate(request, call):
    def invalidate():
        for step in INVALIDATIONS[request.param]:
            with suppress(ValueError):  # A key with no entry has no version to change.
                call(*step)

    return invalidate


def test_an_invalidated_computation_is_not_stored(call, begin, invalidate):
    finish = begin("old")
    invalidate()
    assert finish() == "old"
    assert call("get", "k") is None


def test_a_later_caller_computes_afresh(call, begin, invalidate):
    finish_old = begin("old")
    invalidate()
    finish_new = begin("new")
    finish_old()
    assert (finish_new(), call("get", "k")) == ("new", "new")


def test_a_value_set_meanwhile_need_not_outlive_the_computation(call, begin, at):
    at(0)
    finish = begin("old")
    call("set", "k", "new", 1)
    at(1001)
    finish()
    assert call("get", "k") is None


def test_other_keys_and_versions_leave_a_computation_alone(call, begin):
    finish = begin("value")
    call("delete", "other")
    call("delete", "k", 2)
    call("touch", "k", 60)
    assert (finish(), call("get", "k")) == ("value", "value")


def test_a_computation_nested_in_its_own_key_is_invalidated_too(cache):
    def outer():
        return cache.get_or_set("k", lambda: cache.delete("k") or "old")

    assert (cache.get_or_set("k", outer), cache.get("k")) == ("old", None)


def test_a_value_that_is_invalidated_while_it_is_pickled_is_not_stored(call, cache):
    class Lazy:
        """Reads its data when it is pickled, as a QuerySet does."""

        def __reduce__(self):
            cache.delete("k")
            return str, ("old",)

    assert (call("get_or_set", "k", Lazy()), call("get", "k")) == ("old", None)


def test_an_awaitable_that_is_invalidated_is_not_stored(cache):
    async def compute():
        await cache.adelete("k")
        return "old"

    assert (asyncio.run(cache.aget_or_set("k", compute())), cache.get("k")) == ("old", None)


def test_incr_version_does_not_bring_back_a_cleared_value(make):
    def key_function(key, prefix, version):
        if version == 2:
            make().clear()  # As another thread might, in the middle of the call.
        return f"{prefix}:{version}:{key}"

    make().set("k", "old")
    with suppress(ValueError):
        make({"KEY_FUNCTION": key_function}).incr_version("k")
    assert make().get("k", version=2) is None
