"""What keeping the map costs, counted in queries, bytes and calls."""

import sys

import pytest
from django.db import connection, transaction

from porch_django import flags
from porch_django.db.base import Dialect
from porch_django.flags.snapshot import drafts, store
from porch_django.models import Flag
from tests.flags.helpers import elsewhere, sql

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def fetched(monkeypatch, configure):
    """The size of each answer that the map has had, while every check refreshes it."""
    configure(FLAG_REFRESH=0)
    sizes, rows = [], Dialect.rows

    def measured(self, statement, *args):
        found = rows(self, statement, *args)
        if "wf_flags" in statement:
            sizes.append(len(str(found)))
        return found

    monkeypatch.setattr(Dialect, "rows", measured)
    return sizes


def calls(work):
    events = []
    sys.setprofile(lambda frame, event, arg: events.append(event))
    try:
        work()
    finally:
        sys.setprofile(None)
    return events.count("call") + events.count("c_call")


def test_an_unchanged_map_costs_one_small_query_and_a_change_only_its_own_list(fetched):
    lists = [Flag(name=f"flag{n}", on=1, actors=list(range(1000))) for n in range(20)]
    Flag.objects.bulk_create(lists)
    before = store.rules()
    (whole,) = fetched
    fetched.clear()
    assert store.rules() is before
    assert len(fetched) == 1 and fetched[0] < 100

    sql("UPDATE wf_flags SET actors = '[5000]' WHERE name = 'flag3'")
    after = store.rules()
    assert sum(fetched) < whole / 20
    assert [name for name in after if after[name] is not before[name]] == ["flag3"]
    assert flags.is_on("flag3", 5000) and flags.is_on("flag4", 999)


def test_every_change_by_plain_sql_is_seen(fetched):
    flags.segment("all")(bool)
    flags.set("a", True, actors=range(1000, 1200))
    flags.set("b", False)
    for statement, expected in [
        ("UPDATE wf_flags SET {on} = 1 - {on}", "b"),
        ("UPDATE wf_flags SET {on} = 1, actors = '[8]'", ""),
        ("UPDATE wf_flags SET actors = '[7]' WHERE name = 'a'", "a"),
        ("UPDATE wf_flags SET segments = '[\"all\"]' WHERE name = 'b'", "ab"),
        ("UPDATE wf_flags SET name = 'c' WHERE name = 'a'", "bc"),
        ("UPDATE wf_flags SET actors = NULL, segments = NULL, percent = 0", ""),
        ("UPDATE wf_flags SET percent = 99.99 WHERE name = 'b'", "b"),
        ("UPDATE wf_flags SET percent = NULL", "bc"),
        ("DELETE FROM wf_flags WHERE name = 'b'", "c"),
        ("DELETE FROM wf_flags", ""),
        ("INSERT INTO wf_flags (name, {on}) VALUES ('a', 1)", "a"),
    ]:
        sql(statement)
        assert "".join(name for name in "abc" if flags.is_on(name, 7)) == expected, statement


def test_ten_times_the_flags_cost_a_check_no_more_calls():
    counts = []
    for size in (20, 200):
        Flag.objects.all().delete()
        Flag.objects.bulk_create(Flag(name=f"flag{n}", on=1, percent=50) for n in range(size))
        flags.is_on("flag0", 7)
        counts.append(calls(lambda: flags.is_on("flag0", 7)))
    assert counts[0] == counts[1]


def test_an_open_transactions_writes_cost_other_threads_nothing():
    def cost(name):
        return elsewhere(lambda: calls(lambda: flags.is_on(name)))

    flags.set("untouched", True)
    flags.set("written", True)
    alone = cost("untouched")
    with transaction.atomic():
        flags.set("written", False)
        after_one = cost("written")
        for n in range(25):
            flags.set(f"flag{n}", True)
            flags.set("written", bool(n % 2))
        assert (cost("untouched"), cost("written")) == (alone, after_one)
        transaction.set_rollback(True)
    assert not connection.in_atomic_block
    store.publish()
    assert flags.is_on("untouched") and not drafts.pending
