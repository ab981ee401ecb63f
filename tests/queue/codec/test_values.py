"""A value arrives equal to what was sent and behaves the same, or it is refused."""

import enum
from collections import Counter, OrderedDict, defaultdict, namedtuple
from datetime import date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from uuid import UUID
from zoneinfo import ZoneInfo

import pytest
from django.http import QueryDict
from django.utils import translation
from django.utils.functional import Promise, SimpleLazyObject, lazy
from django.utils.html import conditional_escape, format_html
from django.utils.safestring import mark_safe
from hypothesis import given, settings
from hypothesis import strategies as st

from porch_django.jobs import enqueue, job, result
from porch_django.models import Job
from porch_django.queue.definitions import registry
from porch_django.queue.definitions.definition import digest
from porch_django.testing import drain, enqueued
from tests.app.models import Note

pytestmark = pytest.mark.django_db

PARIS = ZoneInfo("Europe/Paris")
Point = namedtuple("Point", "x y")
Mode = enum.Enum("Mode", {"DRY": "dry run", "LIVE": "live run"})
Unnamed = enum.Enum("Unnamed", "ONE")
Tree = Mode | str | int | list["Tree"] | tuple["Tree", ...] | dict[Mode | str, "Tree"]


class Seasonal(tzinfo):
    def utcoffset(self, moment):
        return moment and timedelta(hours=moment.month // 7)


def subclass(base, *args):
    return type(f"My{base.__name__}", (base,), {})(*args)


REFUSED = [
    (Point(1, 2), "Point", "tuple(value)"),
    (defaultdict(list), "defaultdict", "dict(value)"),
    (OrderedDict(a=1), "OrderedDict", "dict(value)"),
    (Counter("a"), "Counter", "dict(value)"),
    (subclass(str, "a"), "Mystr", "str(value)"),
    (subclass(int, 1), "Myint", "int(value)"),
    (subclass(float, 1), "Myfloat", "float(value)"),
    (subclass(list), "Mylist", "list(value)"),
    (subclass(Decimal, 1), "MyDecimal", "Decimal(value)"),
    (subclass(UUID, "0" * 32), "MyUUID", "UUID(str(value))"),
    (subclass(datetime, 2026, 1, 1), "Mydatetime", "datetime.combine"),
    (subclass(date, 2026, 1, 1), "Mydate", "date.fromordinal"),
    (subclass(timedelta, 1), "Mytimedelta", "timedelta(seconds"),
    (datetime(2026, 1, 1, tzinfo=Seasonal()), "Seasonal", "ZoneInfo"),
    (SimpleLazyObject(lambda: Note(pk=1)), "SimpleLazyObject of Note", "its pk"),
    (QueryDict("size=s&size=m"), "QueryDict", "dict(value.lists())"),
    ({mark_safe("<b>"): 1}, "SafeString", "str(key)"),
    (Unnamed.ONE, "Unnamed", ".value"),
]


@pytest.fixture
def echo():
    @job("echo", keep=True)
    def echo(value: Tree) -> Tree:
        echo.received.append(value)
        return value

    echo.received = []
    return echo


def sent_through(echo, value):
    echo.enqueue(value)
    drain()
    return echo.received.pop()


def described(value):
    """Down to the types, zones and folds, which `==` overlooks."""
    if isinstance(value, Promise):
        return described(str(value))
    if isinstance(value, dict):
        return type(value), [described(item) for item in value.items()]
    if isinstance(value, list | tuple):
        return type(value), [described(item) for item in value]
    return type(value), repr(value)


zones = st.sampled_from([None, PARIS, ZoneInfo("UTC"), timezone(timedelta(hours=-5), "EST")])
texts = st.text("aé<😀\0", max_size=4)
storable = st.one_of(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False),
    st.uuids() | st.decimals(allow_nan=False) | st.dates() | st.timedeltas(),
    st.datetimes(timezones=zones) | st.times(timezones=zones),
    texts | texts.map(mark_safe) | texts.map(lazy(str, str)) | texts.map(lazy(mark_safe, str)),
    st.sampled_from(Mode),
)


def nested(leaves):
    return st.recursive(
        leaves,
        lambda inner: (
            st.lists(inner, max_size=3)
            | st.lists(inner, max_size=3).map(tuple)
            | st.dictionaries(texts | st.sampled_from(Mode), inner, max_size=3)
        ),
        max_leaves=8,
    )


def test_generated_values_arrive_the_same_as_arguments_and_as_results(echo):
    @settings(max_examples=60)
    @given(nested(storable))
    def check(value):
        ref = echo.enqueue(value)
        drain()
        assert described(echo.received.pop()) == described(value)
        assert described(result(ref.result_id).value) == described(value)

    check()


@pytest.mark.parametrize(("bad", "name", "fix"), REFUSED, ids=[name for _, name, _ in REFUSED])
def test_generated_values_that_would_change_are_refused_with_the_type_and_fix(echo, bad, name, fix):
    returned = []

    @job("give", keep=True)
    def give() -> Tree:
        return returned.pop()

    @settings(max_examples=3)
    @given(nested(storable), st.lists(st.sampled_from([list, tuple, dict]), max_size=3))
    def check(beside, containers):
        value = bad
        for cls in containers:
            value = {"a": beside, "b": value} if cls is dict else cls([beside, value])
        with pytest.raises((TypeError, ValueError), match="Argument 'value'") as at_enqueue:
            echo.enqueue(value)
        returned.append(value)
        ref = give.enqueue()
        assert drain() == 1
        with pytest.raises(ValueError, match="The return value") as at_reading:
            result(ref.result_id).value  # noqa: B018
        for caught in (at_enqueue, at_reading):
            assert name in str(caught.value) and fix in str(caught.value)

    check()


def test_a_day_later_in_paris_is_the_same_hour_across_a_clock_change(echo):
    arrived = sent_through(echo, datetime(2026, 3, 28, 9, tzinfo=PARIS))
    assert (arrived + timedelta(days=1)).astimezone(PARIS).hour == 9


def test_safe_text_is_not_escaped_twice_and_plain_text_is_still_escaped(echo):
    arrived = sent_through(echo, [format_html("<b>{}</b>", "&"), "<b>"])
    assert [conditional_escape(text) for text in arrived] == ["<b>&amp;</b>", "&lt;b&gt;"]


def test_lazy_text_is_in_the_language_of_the_enqueue(echo):
    with translation.override("fr"):
        echo.enqueue(translation.gettext_lazy("Yes"))
    assert enqueued(echo) == [{"value": "Oui"}]


def test_a_lazy_value_that_is_not_text_is_refused(echo):
    with pytest.raises(TypeError, match="can't be stored"):
        echo.enqueue(lazy(lambda: 1, int)())


def test_a_querydict_loses_no_value_as_a_whole_payload():
    handler, form = job("form")(lambda size: None), QueryDict("size=s&size=m")
    for send in (lambda: enqueue("form", form), lambda: handler.enqueue_many([form])):
        with pytest.raises(ValueError, match="several values for 'size'"):
            send()
    handler.enqueue(**form)
    enqueue("form", QueryDict("size=s"))
    assert enqueued(handler) == [{"size": ["s", "m"]}, {"size": "s"}]


@pytest.mark.parametrize(
    ("value", "stored", "field"),
    [
        ((1, (2,)), "[1, [2]]", "[1, [2]]"),
        (mark_safe("<b>"), '"<b>"', "<b>"),
        (Mode.DRY, '"dry run"', "dry run"),
        (
            datetime(2026, 10, 25, 2, 30, fold=1, tzinfo=PARIS),
            '{"$porch": "datetime", "value": "2026-10-25T02:30:00+01:00"}',
            "2026-10-25 02:30:00+01:00",
        ),
    ],
)
def test_keys_match_those_of_rows_stored_in_the_first_format(value, stored, field):
    @job("once", unique=True)
    def once(value: Tree): ...

    once.enqueue(value)
    row = Job.objects.get()
    assert row.unique_key == digest("once", f'{{"value": {stored}}}')[:16].hex()
    assert registry.get("once").key("{value}", row.payload) == f'["{field}"]'


def test_times_of_day_have_keys_of_their_own():
    job("once", unique=True)(lambda at: None).enqueue_many({"at": time(h)} for h in (9, 9, 10))
    assert drain() == 2
