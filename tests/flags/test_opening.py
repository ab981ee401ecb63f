"""A flag opens to more people only when someone says so."""

import json
from decimal import Decimal

import pytest
from django.contrib.auth.models import User
from django.core.management import call_command
from django.db import connection

from porch_django import flags
from porch_django.flags import history
from porch_django.models import Flag
from tests.flags.helpers import LIST, edit, form_of, porch_flag, sql

pytestmark = pytest.mark.django_db
EVERYONE = {None, 1, 2}


def audience(name="banner"):
    return {actor for actor in EVERYONE if flags.is_on(name, actor)}


@pytest.mark.parametrize(
    "rollout", [{"actors": User.objects.none()}, {"actors": ""}, {"segments": []}]
)
def test_an_empty_list_is_nobody_until_none_lifts_it(rollout):
    flags.set("banner", True, **rollout)
    flags.set("banner", False)
    flags.set("banner", True, percent=None)
    assert audience() == set()
    assert "on for nobody" in porch_flag("banner")
    flags.set("banner", True, **dict.fromkeys(rollout))
    assert audience() == EVERYONE


@pytest.mark.parametrize("column", ["actors", "segments"])
def test_the_orm_empties_a_rollout(column):
    flag = Flag.objects.create(name="banner", on=1, **{column: ["1"]})
    getattr(flag, column).remove("1")
    flag.save()
    assert audience() == set()


@pytest.mark.django_db(transaction=True)
def test_plain_sql_empties_a_rollout(configure):
    configure(FLAG_REFRESH=0)
    flags.set("banner", True, actors=[1])
    sql("UPDATE wf_flags SET actors = '[]'")
    assert audience() == set()


@pytest.mark.parametrize(
    ("field", "value"), [("actors", [1]), ("segments", ["all"]), ("percent", 99)]
)
def test_clearing_a_field_closes_the_flag_and_100_percent_opens_it(admin_client, field, value):
    flags.segment("all")(bool)
    flags.set("banner", True, **{field: value})
    edit(admin_client, "banner", **{field: ""})
    assert audience() == set()
    closing = history.entries()[0].pk
    assert form_of(admin_client, "banner")[1]["percent"] == "0"
    edit(admin_client, "banner", description="Edited")
    assert audience() == set()
    edit(admin_client, "banner", percent="100")
    assert audience() == EVERYONE
    admin_client.post(f"{LIST}restore/", {"change": closing, "side": "after"})
    assert audience() == set()


def test_a_flag_added_with_no_rollout_is_on_for_everyone(admin_client):
    edit(admin_client, "banner", on="on")
    assert audience() == EVERYONE


def test_editing_the_list_does_not_split_an_id_that_has_a_space(admin_client):
    Flag.objects.create(name="banner", on=1, actors=["Acme 1"])
    edit(admin_client, "banner", actors=form_of(admin_client, "banner")[1]["actors"] + " 2")
    assert audience() == {2} and flags.is_on("banner", "Acme 1")


@pytest.mark.parametrize("row", [{"on": False}, {"on": True, "actors": [1]}])
def test_the_admin_keeps_a_row_whose_default_would_open_the_flag(admin_client, row):
    flags.declare("banner", default=True)
    flags.set("banner", **row)
    url, before = f"{LIST}{Flag.objects.get().pk}/delete/", audience()
    for page in admin_client.get(url, follow=True), admin_client.post(url, {"a": 1}, follow=True):
        assert "switch it on for everyone first" in page.text
    assert audience() == before
    flags.set("banner", True, percent=100)
    admin_client.post(url, {"post": "yes"})
    assert not Flag.objects.exists()


@pytest.mark.parametrize("percent", ["1e999999999999999", "1e-999999999999999", "sNaN"])
def test_a_percentage_of_any_size_is_refused_without_being_written_out(percent):
    with pytest.raises(ValueError, match="not a percentage"):
        flags.set("banner", True, percent=Decimal(percent))


def test_a_huge_whole_number_is_not_a_percentage():
    with pytest.raises(ValueError, match="not a percentage"):
        flags.set("banner", True, percent=1 << 10**6)


@pytest.mark.django_db(transaction=True)
def test_a_dump_loads_by_name_and_what_it_overwrote_is_in_the_history(tmp_path):
    flags.set("banner", True)
    flags.set("search", True)
    call_command("dumpdata", "porch", output=tmp_path / "dump.json")
    # Another database, where the same ids belong to other flags.
    Flag.objects.filter(name="banner").update(name="checkout", on=0)
    Flag.objects.filter(name="search").update(name="banner", on=0)
    lines = history.entries().count()
    for _ in range(2):
        call_command("loaddata", tmp_path / "dump.json", verbosity=0)
        stored = dict(Flag.objects.values_list("name", "on"))
        assert stored == {"banner": 1, "checkout": 0, "search": 1}
        assert history.entries().count() == lines + 1
    overwrite = history.entries()[0]
    assert (overwrite.name, overwrite.state_before) == ("banner", flags.FlagState(False))


@pytest.mark.parametrize(
    ("stored", "given", "reached"),
    [
        ({"actors": [1]}, {}, {1}),
        ({"actors": []}, {}, set()),
        ({"percent": 0}, {}, set()),
        ({"segments": []}, {}, set()),
        ({"actors": [1], "percent": 100}, {"percent": None}, {1}),
        ({"actors": [1], "percent": 100}, {"actors": ["2"]}, {2}),
        ({"actors": [1]}, {"percent": None, "actors": None, "segments": None}, EVERYONE),
        (None, {}, EVERYONE),
    ],
)
def test_a_fixture_lifts_a_rollout_only_by_saying_so(tmp_path, stored, given, reached):
    if stored:
        flags.set("banner", False, **stored)
    fixture = tmp_path / "flags.json"
    fields = {"name": "Banner", "on": 1, **given}
    fixture.write_text(json.dumps([{"model": "porch.flag", "fields": fields}]))
    call_command("loaddata", fixture, verbosity=0)
    assert audience() == reached


def test_no_query_sorts_wide_columns(admin_client):
    """MySQL 8 runs out of sort memory on one row with a few thousand actors."""
    queries = []

    def note(execute, statement, *args):
        queries.append(statement)
        return execute(statement, *args)

    with connection.execute_wrapper(note):
        flags.set("banner", True, actors=[1])
        Flag.objects.get().save()
        Flag.objects.update(on=0)
        porch_flag("banner", "on")
        edit(admin_client, "banner", actors="2")
        for page in ("", "detail/?name=banner"):
            admin_client.get(LIST + page)
        line = history.entries().values_list("pk", flat=True)[0]
        admin_client.post(f"{LIST}restore/", {"change": line, "side": "before"})
        admin_client.post(f"{LIST}{Flag.objects.get().pk}/delete/", {"post": "yes"})
    sorts = [query for query in queries if "wf_flag" in query and "ORDER BY" in query]
    wide = ("actors", "segments", "description", "before", "after")
    assert sorts and [s for s in sorts if any(column in s for column in wide)] == []
