"""Whatever a job's page shows can be pasted into the search, and finds the job."""
# ruff: noqa: RUF001

import re
from datetime import date
from decimal import Decimal
from html import unescape
from uuid import UUID, uuid4
from zoneinfo import ZoneInfo

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from porch_django.admin import search_box
from porch_django.models import Job, Step
from porch_django.monitoring import search
from porch_django.queue import failures
from porch_django.queue.codec import payloads
from porch_django.queue.definitions import names
from tests.admin import rows

PIECES = ["Zoë", "Zoe\u0308", "Не удалось", "東京", "😀", "İ", "n=7", "12.50", "a", "…", "%", "_"]
PIECES += [" ", "\n", "\t", '"', "\\", ", ", "=", "#1", "<b>", "hunter2!", "x" * 60]
texts = st.lists(st.sampled_from(PIECES), max_size=6).map("".join)
scalars = st.one_of(
    *(st.none(), st.booleans(), st.integers(), st.floats(allow_nan=False, allow_infinity=False)),
    *(texts, st.text(max_size=8), st.uuids(), st.decimals(-99, 99, places=2)),
    *(st.dates(), st.times(), st.timedeltas()),
    st.datetimes(timezones=st.just(ZoneInfo("Europe/Paris"))),
)
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(texts, inner),
    max_leaves=4,
)
arguments = st.dictionaries(st.sampled_from(["n", "amount", "größe"]), values, min_size=1)


def shown(pattern, page):
    """As a browser pastes it into a box of one line."""
    found = re.findall(pattern, page, re.DOTALL)
    return [
        unescape(re.sub(r"<[^>]*>", "", one.replace("<td>", "\t"))).replace("\n", " ")
        for one in found
    ]


@settings(
    max_examples=15,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(arguments=arguments, message=texts, other=values, task=st.booleans(), secret=st.booleans())
def test_each_piece_of_a_page_finds_its_job(rf, read, arguments, message, other, task, secret):
    Job.objects.all().delete()
    arguments |= {"password": "hunter2!"} if secret else {}
    failure = failures.Failure.of(ValueError(message))
    job = rows.failed(
        names.task_kind("shop.größe") if task else "shop.mail",
        payload=payloads.encode({"args": [other], "kwargs": arguments} if task else arguments),
        errors=failures.append(None, failure),
        meta=payloads.encode({"scope": other}),
        result_id=uuid4().hex,
        has_steps=True,
    )
    Step.objects.create(
        job_id=job.pk, name="größe 7", type="call", value=payloads.encode_value(other)
    )
    page = read(f"job/{job.pk}/change/")
    pieces = [
        *shown(r"<h1>(.*?)</h1>", page),
        *shown(r"<(?:pre|code|span class=.porch-name)[^>]*>(.*?)</(?:pre|code|span)>", page),
        *shown(r'<tr>(<th scope="row">[^<]*</th><td><pre>.*?)</tr>', page),
        *shown(r'<code class="porch-code">(.*?)</code>', read("job/")),
    ]
    assert len(pieces) >= 10
    for piece in {piece.strip() for piece in pieces} - {""}:
        found = search_box.matches(rf.get("/"), Job.objects.all(), piece, search.by_job_name(piece))
        assert list(found) == [job], piece


@pytest.mark.parametrize(
    ("typed", "wanted", "near"),
    [
        ("v=12.50", Decimal("12.50"), [Decimal("12.500"), Decimal("112.50")]),
        ("v=12", 12, [Decimal("12.50")]),
        ("v=2026-03-04", date(2026, 3, 4), [date(2026, 4, 3)]),
        ('v=[1, "a b"]', [1, "a b"], [[1, "a b", 2], [1, "A B"]]),
        ('"не удалось"', "Не удалось", ["удалось не"]),
        ("макдональдс", "МакДональдс", ["Мак"]),
        ("status=500", "got status=500.", ["got status=5000"]),
    ],
)
def test_what_is_pasted_finds_no_near_miss(listed, typed, wanted, near):
    found, *_ = (rows.waiting(payload=payloads.encode({"v": its})) for its in [wanted, *near])
    assert listed(q=typed) == {found.pk}


def test_an_argument_decides_whatever_an_error_says(listed):
    rows.failed(payload='{"n": 4}', message="expected n=3")
    assert not listed(q="n=3")
    assert listed(q="OSError: expected n=3")


def test_a_result_id_finds_a_job_however_old_and_then_its_result(listed, read, monkeypatch):
    monkeypatch.setattr(search_box, "SEARCHED_ROWS", 1)
    task = rows.waiting(result_id=uuid4().hex)
    rows.many(2)
    assert listed(q=task.result_id) == listed(q=str(UUID(task.result_id))) == {task.pk}
    kept = rows.result(result_id=task.result_id, value='"Zo\\u00eb"')
    for typed in (str(UUID(task.result_id)), '"Zoë"'):
        assert f"keptresult/{kept.pk}/" in read("keptresult/", q=typed)
