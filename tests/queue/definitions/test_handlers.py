import pytest
from asgiref.sync import iscoroutinefunction

from porch_django.jobs import Concurrency, Rate, job
from porch_django.queue.definitions import registry


def plain(order_id, note=""):
    """Its docstring."""
    return order_id, note


async def awaited():
    pass


class Shop:
    def method(self):
        pass


def test_an_async_handler_is_still_seen_as_async():
    assert iscoroutinefunction(job(awaited))
    assert not iscoroutinefunction(job(plain))


def test_a_handler_is_still_its_function():
    handler = job(plain)
    assert handler(1, note="a") == (1, "a")
    assert (handler.kind, handler.__doc__) == (
        "tests.queue.definitions.test_handlers.plain",
        "Its docstring.",
    )


def test_aliases_lead_to_the_same_handler():
    job("new", aliases=["old", "older"])(plain)
    assert registry.get("older") is registry.get("new")


def test_a_module_imported_twice_is_no_clash():
    job("once")(plain)
    assert job("once")(plain).kind == "once"


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("taken", {}, "already belongs to tests.queue.definitions.test_handlers.awaited"),
        ("other", {"aliases": "taken"}, "already belongs"),
        ("other", {"aliases": "Other"}, "only in case"),
        ("Taken", {}, "only in case"),
        ("other", {"queue": "MAIL"}, "only in case"),
        ("other", {"queue": "Default"}, "only in case"),
    ],
)
def test_names_that_clash_are_refused(kind, options, message):
    job("taken", queue="mail")(awaited)
    with pytest.raises(ValueError, match=message):
        job(kind, **options)(plain)


@pytest.mark.parametrize("kind", ["", "two words", "é", "line\n", "x" * 191])
def test_a_bad_kind_is_refused_with_the_rule(kind):
    with pytest.raises(ValueError, match="1 to 190 characters"):
        job(kind)(plain)


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (lambda *args: None, {}, "stored by name"),
        (lambda a, /: None, {}, "stored by name"),
        (lambda: (yield), {}, "generator"),
        (awaited, {"atomic": True}, "sync handler"),
        (plain, {"max_attemps": 1}, "Use max_attempts"),
        (plain, {"max_attempts": 0}, "max_attempts"),
        (plain, {"priority": 2**31}, "priority"),
        (plain, {"priority": "high"}, "whole number"),
        (plain, {"backoff": -1}, "backoff"),
        (plain, {"timeout": 0}, "timeout"),
        (plain, {"atomic": "no"}, "True or False"),
        (plain, {"concurrency": 2}, "Concurrency"),
        (plain, {"unique": True, "keep": True}, "don't go together"),
        (plain, {"unique": "{order}"}, "{order_id}"),
        (plain, {"unique": "order_id"}, "in braces"),
        (plain, {"unique": ""}, "in braces"),
        (plain, {"concurrency": Concurrency(1, key="{order_id.pk}")}, "in braces"),
        (plain, {"rate": Rate(1, per=1, key="{}")}, "in braces"),
        (plain, {"rate": Rate(1, per=1, key=True)}, "in braces"),
        (plain, {"rate": Rate(1, per=1, key=len)}, "in braces"),
        (plain, {"unique": "{order_id"}, "in braces"),
        (plain, {"unique": "{order_id!z}"}, "in braces"),
        (plain, {"unique": "{order_id:{width}}"}, "in braces"),
        (plain, {"aliases": None}, "list of kinds"),
        (Shop.method, {}, "method"),
        (plain, {"cron": "@daily"}, "'order_id' a default"),
        (awaited, {"cron": "* * * * * *"}, "five fields"),
        (awaited, {"cron": "61 * * * *"}, "not valid"),
        (awaited, {"cron": "0 0 31 2 *"}, "not valid"),
        (awaited, {"cron": "@daily", "tz": "Mars/Olympus"}, "not a time zone"),
        (awaited, {"tz": "UTC"}, "without cron"),
    ],
)
def test_a_bad_definition_fails_at_once_and_names_the_handler(function, options, message):
    with pytest.raises((TypeError, ValueError), match="@job on tests") as caught:
        job("kind", **options)(function)
    assert message in str(caught.value)
    assert registry.get("kind") is None


@pytest.mark.parametrize("make", [lambda: Concurrency(0), lambda: Rate(0, 1), lambda: Rate(1, 0)])
def test_a_limit_that_would_allow_nothing_is_refused(make):
    with pytest.raises(ValueError, match="must be"):
        make()
