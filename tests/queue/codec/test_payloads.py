import itertools
import json
from datetime import UTC, datetime, time, timedelta, timezone
from uuid import UUID
from zoneinfo import ZoneInfo

import pytest
from django.utils.safestring import mark_safe
from hypothesis import given
from hypothesis import strategies as st

from porch_django.queue.codec import payloads
from tests.app.models import Note

offsets = st.integers(-1439, 1439).map(lambda minutes: timezone(timedelta(minutes=minutes)))
leaves = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text()
    | st.uuids()
    | st.decimals(allow_nan=False)
    | st.dates()
    | st.datetimes(timezones=st.none() | offsets)
    | st.timedeltas()
)
keys = st.text().filter(lambda key: key != "$porch")
values = st.recursive(leaves, lambda inner: st.lists(inner) | st.dictionaries(keys, inner))


def round_trip(value):
    return payloads.decode(payloads.encode({"value": value}))["value"]


@given(values)
def test_values_come_back_with_the_same_type_and_value(value):
    assert repr(round_trip(value)) == repr(value)


def test_the_stored_form():
    stored = payloads.encode({"id": UUID(int=1), "wait": timedelta(days=1, seconds=2), "n": [1]})
    assert json.loads(stored) == {
        "id": {"$porch": "uuid", "value": "00000000-0000-0000-0000-000000000001"},
        "wait": {"$porch": "timedelta", "value": "P1DT00H00M02S"},
        "n": [1],
    }


def test_a_time_in_the_repeated_hour_keeps_its_instant_and_offset():
    moment = datetime(2026, 10, 25, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Paris"))
    assert round_trip(moment).isoformat() == "2026-10-25T02:30:00+01:00"


def test_the_stored_form_of_tuples_zones_and_safe_text():
    moment = datetime(2026, 10, 25, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Paris"))
    assert json.loads(payloads.encode_value([(1,), mark_safe("<b>"), time(9), moment])) == [
        {"$porch": "tuple", "value": [1]},
        {"$porch": "safe", "value": "<b>"},
        {"$porch": "time", "value": "09:00:00"},
        {
            "$porch": "datetime",
            "value": "2026-10-25T02:30:00+01:00",
            "fold": 1,
            "zone": "Europe/Paris",
        },
    ]


def test_long_integers_count_towards_the_limit_before_any_is_written(monkeypatch):
    monkeypatch.setattr(payloads, "_dump", lambda flat: pytest.fail("It wrote them out."))
    with pytest.raises(ValueError, match="MAX_PAYLOAD_BYTES"):
        payloads.encode({"a": [10**3999] * 1_000_000})


def test_freezeguns_datetime_is_stored_as_a_real_one():
    frozen = type("FakeDatetime", (datetime,), {"__module__": "freezegun.api"})
    assert repr(round_trip(frozen(2026, 1, 1, tzinfo=UTC))) == repr(
        datetime(2026, 1, 1, tzinfo=UTC)
    )


def test_nul_and_a_lone_surrogate_survive():
    assert round_trip("a\0\ud800") == "a\0\ud800"


def nested(depth):
    return [nested(depth - 1)] if depth else 0


loop = []
loop.append(loop)


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        ({1: "a"}, "the key 1"),
        ([{"a": {None: 1}}], "the key None"),
        (float("nan"), "nan"),
        ([float("inf")], "inf"),
        ({"$porch": "uuid"}, "reserved"),
        (Note(pk=1), "Pass its pk"),
        ({1, 2}, "set"),
        (b"bytes", "bytes"),
        (itertools.count(), "can't be stored"),
        ("\ud83d" + "\ude00", "surrogate"),
        (1 << 20_000, "too long a number"),
        (nested(101), "100 deep"),
        (loop, "100 deep"),
        ("x" * 2**21, "MAX_PAYLOAD_BYTES"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_would_not_come_back_is_refused_by_name(value, reason):
    with pytest.raises((TypeError, ValueError), match=f"'order'.*{reason}"):
        payloads.encode({"fine": datetime.now(UTC), "order": value})


def test_the_limits_are_exact(configure):
    assert round_trip(nested(100)) == nested(100)
    configure(MAX_PAYLOAD_BYTES=20)
    assert len(payloads.encode({"a": "x" * 12})) == 20
    with pytest.raises(ValueError, match="MAX_PAYLOAD_BYTES"):
        payloads.encode({"a": "x" * 13})


def test_a_value_that_expands_without_end_is_refused_before_it_does(configure):
    configure(MAX_PAYLOAD_BYTES=1000)
    value = [0]
    for _ in range(80):
        value = [value, value]
    with pytest.raises(ValueError, match="MAX_PAYLOAD_BYTES"):
        payloads.encode({"a": value})


@pytest.mark.parametrize(
    "stored",
    [
        "",
        "not json",
        "[1]",
        "null",
        b"\xff",
        "[" * 100_000,
        '{"a": {"$porch": "pickle", "value": "x"}}',
        '{"a": {"$porch": "timedelta", "value": "soon"}}',
        '{"a": {"$porch": "decimal", "value": "x"}}',
        '{"a": {"$porch": "decimal", "value": 1.1}}',
        '{"a": {"$porch": []}}',
        '{"a": {"$porch": "tuple", "value": "x"}}',
        '{"a": {"$porch": "time", "value": "09:00", "zone": "../x"}}',
        '{"a": {"$porch": "time", "value": "09:00", "zone": "Europe"}}',
        '{"a": {"$porch": "time", "value": "09:00", "fold": 2}}',
    ],
    ids=lambda stored: repr(stored[:40]),
)
def test_stored_text_that_is_no_payload_says_so(stored):
    with pytest.raises(payloads.BadPayload, match="The payload"):
        payloads.decode(stored)
