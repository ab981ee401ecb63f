import pytest
from django.core import serializers
from django.db import IntegrityError

from porch_django import flags
from porch_django.flags import history
from porch_django.models import Flag
from tests.flags.helpers import elsewhere, sql

pytestmark = pytest.mark.django_db


def load_fixture(pk):
    row = {"model": "porch.flag", "pk": pk, "fields": {"name": "banner", "on": 0}}
    next(serializers.deserialize("python", [row])).save()


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize(
    "write",
    [
        lambda row: Flag(row.pk, "BANNER", 0).save(),
        lambda row: row.delete(),
        lambda row: Flag.objects.filter(on=1).update(on=0),
        lambda row: Flag.objects.update(name="Renamed"),
        lambda row: Flag.objects.all().delete(),
        lambda row: Flag.objects.bulk_update([Flag(row.pk, "banner", 0)], ["on"]),
        lambda row: load_fixture(row.pk),
    ],
)
def test_every_write_of_the_orm_is_seen_at_once(write):
    Flag.objects.bulk_create([Flag(name="Banner", on=1)])
    assert flags.is_on("banner")
    write(Flag.objects.get())
    assert not elsewhere(lambda: flags.is_on("banner"))


@pytest.mark.parametrize("name", ["", "café", "\u212a", "a b", "a" * 101, "a\0", "<b>"])
def test_a_bad_name_is_refused_everywhere(name):
    create = Flag(name=name).save
    for call in (lambda: flags.set(name, True), lambda: flags.is_on(name), create):
        with pytest.raises(ValueError, match="1 to 100 characters"):
            call()


@pytest.mark.parametrize(
    "bad",
    [
        *({"percent": value} for value in (-1, 100.01, 0.001, float("nan"), True, "", "%")),
        *({"actors": value} for value in (7, b"12", [None], ["a b"], range(10**9))),
        {"on": "off"},
    ],
)
def test_bad_values_write_nothing(bad):
    with pytest.raises((TypeError, ValueError)):
        flags.set("banner", **{"on": True, **bad})
    assert not Flag.objects.exists()


@pytest.mark.parametrize("values", ["'banner', 2", "'Banner', 1"])
def test_the_table_holds_plain_sql_to_the_rules(values):
    with pytest.raises(IntegrityError):
        sql(f"INSERT INTO wf_flags (name, {{on}}) VALUES ({values})")


def test_history_records_real_changes():
    flags.set("banner", True, by="deploy")
    flags.set("banner", True)
    flags.set("banner", True, percent=5)
    on, some = flags.FlagState(True), flags.FlagState(True, 5)
    found = [(e.changed_by, e.state_before, e.state_after) for e in history.entries()]
    assert found == [("", on, some), ("deploy", None, on)]
