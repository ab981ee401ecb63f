"""Flags while their table is missing, or is emptied."""

import pytest
from django.core.management import call_command
from django.db import connection

from porch_django import flags
from porch_django.flags.snapshot import store
from tests.flags.helpers import sql

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def hide_table():
    yield lambda: sql("ALTER TABLE wf_flags RENAME TO wf_flags_hidden")
    if "wf_flags_hidden" in connection.introspection.table_names():
        sql("ALTER TABLE wf_flags_hidden RENAME TO wf_flags")


def test_a_flag_gives_its_default_until_its_table_is_made(hide_table, caplog):
    flags.declare("search", default=True)
    hide_table()
    assert (flags.is_on("search"), flags.is_on("api")) == (True, False)
    assert ["Run migrate" in message for message in caplog.messages] == [True]
    sql("ALTER TABLE wf_flags_hidden RENAME TO wf_flags")
    sql("INSERT INTO wf_flags (name, {on}) VALUES ('api', 1)")
    call_command("migrate", "porch", verbosity=0)
    assert flags.is_on("api")


def test_a_table_that_goes_missing_does_not_open_a_flag(hide_table):
    flags.declare("search", default=True)
    flags.set("search", False)
    hide_table()
    store.publish()
    assert not flags.is_on("search")


def test_the_flush_after_a_serialized_rollback_test_takes_its_flags_along():
    flags.set("banner", True)
    assert flags.is_on("banner")
    call_command("flush", verbosity=0, interactive=False, inhibit_post_migrate=True)
    assert not flags.is_on("banner")
