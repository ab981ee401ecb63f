import json

import pytest

from porch_django.admin import search_box
from porch_django.models import Job
from porch_django.queue import failures
from porch_django.queue.codec import payloads
from tests.admin import rows


@pytest.mark.parametrize(
    "typed",
    [
        *("shop.SEND", "Zoë", " ZOË ", "Zoe\u0308", "東京", "😀", "100%", "a\\b", "order=981273"),
        *("DÉLAI", "zoë dépassé", '"délai dépassé"', "981273"),
    ],
)
def test_search_finds_kind_payload_and_error_as_people_type_them(listed, typed):
    payload = payloads.encode({"name": "Zoë 東京 😀 100% a\\b", "order": 981273})
    wanted = rows.failed("Shop.send", "Délai dépassé", payload=payload)
    rows.failed(payload='{"name": "Zed 100 ab"}')
    assert listed(q=typed) == {wanted.pk}


@pytest.mark.parametrize("typed", ["order_id=7", "message", "8762"])
def test_search_passes_over_longer_names_and_the_errors_bookkeeping(listed, typed):
    failure = failures.Failure("builtins.OSError", "no route", "", 1, 1_787_620_000_000, 187_620)
    rows.failed(payload='{"parent_order_id": 7}', errors=failures.append(None, failure))
    wanted = rows.failed(message="Message 8762 bounced", payload='{"order_id": 7}')
    assert listed(q=typed) - {8762} == {wanted.pk} - {8762}


def test_search_by_id(listed):
    wanted = rows.waiting()
    mentions_it = rows.waiting(payload=json.dumps({"parent": wanted.pk}))
    assert listed(q=f" #{wanted.pk}") == {wanted.pk}
    assert listed(q=wanted.pk) == {wanted.pk, mentions_it.pk}
    assert listed(q="9" * 19) == listed(q="#" + "9" * 30) == set()


def test_a_long_search_is_refused(read):
    assert "at most 20,000 characters" in read("job/", q="a" * 20_001)


def test_a_search_that_stops_short_says_so_and_offers_the_rest(listed, read, monkeypatch):
    monkeypatch.setattr(search_box, "SEARCHED_ROWS", 2)
    old, *new = (rows.failed().pk for _ in range(3))
    assert listed(q="route") == set(new)
    assert "Only the newest 2 were searched" in read("job/", q="route")
    assert old in listed(q=old)
    assert listed(q="route", depth="all") == {old, *new}
    assert "Only the newest" not in read("job/", q="route", depth="all")


@pytest.mark.parametrize(
    ("typed", "wanted", "near"),
    [
        ("v=ab", "ab", ["abc", "AB", "ab c"]),
        ('v="7"', "7", [7, "70"]),
        ('v="Zoë Müller",', "Zoë Müller", ["Zoë", "Zoë Müller-Lee"]),
        ("v=Zoe\u0308", "Zoë", ["Zoëy"]),
        (r'v="a \"b\""', 'a "b"', ["a b"]),
        ("v=true, v=true", True, ["true story", 1]),
        ("v=", "", ["a", None]),
    ],
)
def test_name_and_value_are_exact(listed, typed, wanted, near):
    found, *_ = (rows.waiting(payload=json.dumps({"v": its})) for its in [wanted, *near])
    assert listed(q=typed) == {found.pk}


@pytest.mark.parametrize("typed", ["n = 7", "n =7"])
def test_spaces_around_the_equals_sign_keep_it_exact(listed, typed):
    found, _ = (rows.failed(payload=json.dumps({"n": n}), message="x = f(y=7)") for n in (7, 70))
    assert listed(q=typed) == {found.pk}


@pytest.mark.parametrize(
    ("typed", "hidden"), [("2019", "it\u2019s"), ("tuple", {"$porch": "tuple", "value": []})]
)
def test_a_word_does_not_match_how_a_value_is_stored(listed, typed, hidden):
    found, _ = (rows.waiting(payload=json.dumps({"v": its})) for its in (typed, hidden))
    assert listed(q=typed) == {found.pk}


def test_an_error_with_a_combining_accent_is_found_as_pasted(listed):
    failed = rows.failed(message="no file Zoe\u0308.txt")
    assert listed(q="Zoe\u0308.txt") == {failed.pk}


def test_in_quotes_name_and_value_are_text(listed):
    failed = rows.failed(message="got status=500 back")
    assert listed(q='"status=500"') == {failed.pk}


@pytest.mark.parametrize(("query", "most"), [({}, 2), ({"depth": "all"}, 3)])
def test_a_search_with_many_matches_says_where_it_stopped(listed, read, monkeypatch, query, most):
    monkeypatch.setattr(search_box, "MOST_FOUND", 2)
    monkeypatch.setattr(search_box, "MOST_FOUND_IN_ALL", 3)
    ids = rows.many(4)
    assert listed(q="mail", **query) == set(ids[:most])
    assert f"stopped at the newest {most} matches" in (page := read("job/", q="mail", **query))
    assert ("Search them all" in page) == (not query)


def test_a_large_discard_spares_what_a_search_reaches_only_later(admin_client, monkeypatch):
    monkeypatch.setattr(search_box, "SEARCHED_ROWS", 3)
    ids = rows.many(5, state="failed")
    form = {"action": "discard", "select_across": 1, "_selected_action": ids[0]}
    question = admin_client.post("/admin/porch/job/?q=mail", form)
    assert question.context["count"] == 3
    Job.objects.filter(pk=ids[0]).delete()
    admin_client.post("/admin/porch/job/?q=mail", dict(question.context["fields"]))
    assert set(Job.objects.values_list("pk", flat=True)) == set(ids[3:])
