import pytest
from django.db import connection

from porch_django.models import Job
from tests.admin import rows


def test_filters(listed):
    ids = {name: job.pk for name, job in rows.one_of_each().items()}
    causes = ["unserved", "abandoned", "overrun", "overdue", "failed"]
    assert listed() == set(ids.values())
    assert listed(stuck="yes") == {ids[cause] for cause in causes}
    for cause in causes:
        assert listed(stuck=cause) == {ids[cause]}
    assert listed(state=" Held") == {ids["held"]}
    assert listed(queue=" IMPORTS ") == {ids["paused"]}
    assert listed(kind="Renamed", state="waiting") == {ids["unserved"]}


@pytest.mark.parametrize("name", ["stuck", "state", "queue", "kind"])
@pytest.mark.parametrize("value", ["nonsense", "a\0b", "😀"])
def test_a_filter_that_makes_no_sense_matches_nothing(listed, name, value):
    rows.failed()
    assert listed(**{name: value}) == set()


def test_a_kind_that_is_spelled_just_so_stands_for_no_other(listed):
    small, capital = rows.waiting("ship"), rows.failed("Ship")
    assert listed(kind="ship") == {small.pk}
    assert listed(kind="Ship") == {capital.pk}
    assert listed(kind="Ship", state="waiting") == set()
    assert listed(kind="SHIP") == {small.pk, capital.pk}


def test_a_blank_queue_is_a_name_like_any_other(listed):
    blank, _ = rows.waiting(queue=""), rows.waiting()
    assert listed(queue="") == {blank.pk}


@pytest.mark.parametrize("address", ["job/?payload=%00", "keptresult/?status__exact=%00"])
def test_a_nul_in_one_of_djangos_own_lookups_is_refused(admin_client, address):
    assert admin_client.get(f"/admin/porch/{address}").status_code == 400


def test_a_name_filter_finds_every_spelling(listed):
    wanted = {rows.waiting("Mail", queue="A").pk, rows.failed("mail", queue="b").pk}
    other = rows.waiting("other", queue="a").pk
    assert listed(kind="MAIL") == wanted
    assert listed(queue="a") == {min(wanted), other}
    assert listed(queue="a", kind="MAIL") == {min(wanted)}
    assert listed(kind="MAIL", state="failed") == {max(wanted)}
    assert listed(queue="á") == listed(kind="máil") == set()


def test_only_mysql_has_an_index_of_names(db):
    with connection.cursor() as cursor:
        indexes = connection.introspection.get_constraints(cursor, Job._meta.db_table)
    assert ("wf_jobs_names" in indexes) == (connection.vendor == "mysql")
