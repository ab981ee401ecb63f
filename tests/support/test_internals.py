"""Each test pins one undocumented behaviour of Django that porch relies on."""

from contextlib import closing
from pathlib import Path

import pytest
from django.apps import apps
from django.contrib import admin
from django.core.management import get_commands
from django.core.paginator import Paginator
from django.db import DatabaseError, connection, connections, models, transaction
from django.db.migrations.recorder import MigrationRecorder
from django.dispatch import Signal

from porch_django.support import internals
from porch_django.support.internals import admin_pages, harness, management
from tests.task_backend import samples

pytestmark = pytest.mark.database


def test_a_signal_lists_its_receivers():
    signal = Signal()
    assert not internals.has_receivers(signal)
    signal.connect(lambda **kwargs: None, weak=False)
    assert internals.has_receivers(signal)


@pytest.fixture
def spare(transactional_db):
    spare = internals.new_connection("default")
    yield spare
    spare.close()


def test_a_new_connection_has_the_settings_of_its_alias(spare):
    assert spare is not connections["default"]
    assert spare.settings_dict == internals.database_settings("default")


def test_an_own_connection_opens_where_a_test_forbids_queries(django_db_setup):
    own = internals.own_connection("default", {})
    with closing(own), own.cursor() as cursor:
        cursor.execute("SELECT 1")
        assert (cursor.fetchone(), own.autocommit, own.allow_thread_sharing) == ((1,), True, True)


def test_a_test_run_can_be_told_from_a_real_one(monkeypatch):
    assert harness.is_testing()
    monkeypatch.delattr("django.test.utils._TestState.saved_data")
    assert not harness.is_testing()


def test_migrations_can_be_turned_off(settings):
    assert management.has_migrations("porch")
    settings.MIGRATION_MODULES = {"porch": None}
    assert not management.has_migrations("porch")


def test_only_an_open_transaction_can_be_broken(transactional_db):
    internals.break_transaction(connections["default"])
    with transaction.atomic():
        assert not transaction.get_rollback()
        internals.break_transaction(connections["default"])
        assert transaction.get_rollback()


def test_an_unapplied_migration_is_noticed(db):
    assert not management.lacks_migrations(connections["default"], "porch")
    MigrationRecorder(connections["default"]).migration_qs.filter(app="porch").delete()
    assert management.lacks_migrations(connections["default"], "porch")


def test_a_connection_remembers_an_error(spare):
    with pytest.raises(DatabaseError), spare.cursor() as cursor:
        cursor.execute("SELECT * FROM no_such_table")
    assert [internals.had_errors(spare), internals.had_errors(spare)] == [True, False]


def test_a_connection_knows_when_it_is_not_in_autocommit(spare):
    assert not internals.left_managed_state(spare)
    spare.set_autocommit(False)
    assert internals.left_managed_state(spare)
    with transaction.atomic():
        assert internals.left_managed_state(connections["default"])


def test_logged_queries_can_be_forgotten(spare, settings):
    settings.DEBUG = True
    spare.cursor().execute("SELECT 1")
    assert spare.queries
    internals.forget_queries(spare)
    assert not spare.queries


def test_sqlite_knows_a_database_in_memory():
    databases = {"default": ":memory:", "file": "file.sqlite3"}
    aliases = type(connections)(
        {k: {"ENGINE": "django.db.backends.sqlite3", "NAME": v} for k, v in databases.items()}
    )
    assert [internals.is_in_memory(aliases[alias]) for alias in databases] == [True, False]


@pytest.mark.django_db(transaction=True)
def test_a_commit_callback_can_go_first_and_is_forgotten_on_rollback():
    connection, order = connections["default"], []
    first, lost = (lambda: order.append("first")), (lambda: order.append("lost"))
    with transaction.atomic():
        transaction.on_commit(lambda: order.append("earlier"))
        internals.on_commit_first(connection, first)
        with transaction.atomic():
            internals.on_commit_first(connection, lost)
            assert not internals.is_broken(connection)
            transaction.set_rollback(True)
            assert internals.is_broken(connection)
        assert internals.awaits_commit(connection, first)
        assert not internals.awaits_commit(connection, lost)
    assert order == ["first", "earlier"]


def test_leaving_the_pool_changes_one_connection_only():
    pooled = connections["default"].copy()
    shared = pooled.settings_dict
    shared["OPTIONS"]["pool"] = True
    internals.leave_pool(pooled)
    assert getattr(pooled, "pool", None) is None
    assert shared["OPTIONS"]["pool"] and "pool" not in pooled.settings_dict["OPTIONS"]


def test_the_reloader_ends_its_loop_at_a_change(monkeypatch):
    ticks = []

    def tick(reloader):
        ticks.append(reloader)
        reloader.notify_file_changed(Path(__file__))
        pytest.fail("It went on watching.")
        yield

    monkeypatch.setattr("django.utils.autoreload.StatReloader.tick", tick)
    management.wait_for_code_change()
    assert len(ticks) == 1


def test_a_connection_that_forgets_its_transaction_can_close_and_open_again(transactional_db):
    own = internals.new_connection("default")
    own.ensure_connection()
    own.in_atomic_block = True
    internals.forget_transaction(own)
    own.close()
    with own.cursor() as cursor:
        cursor.execute("SELECT 1")
        assert cursor.fetchone() == (1,)
    own.close()


def test_a_model_can_stay_out_of_the_projects_registry():
    class Unlisted(models.Model):  # noqa: DJ008
        class Meta(admin_pages.unlisted_model_meta()):
            app_label = "porch"

    admin_pages.join_app(Unlisted)
    assert Unlisted not in apps.get_models()
    assert Unlisted._meta.app_config is apps.get_app_config("porch")


def test_a_change_list_shows_the_rows_that_its_paginator_picks(rf, admin_user):
    users = type(admin_user)
    other = users.objects.create_user("other")

    class Picking(Paginator):
        def ids_on(self, number):
            return [other.pk]

    request = rf.get("/", {"p": 1})
    request.user = admin_user
    page = admin.ModelAdmin(users, admin.site)
    page.paginator = Picking
    listing = page.get_changelist_instance(request)
    assert (len(listing.result_list), listing.page_num) == (2, 1)
    assert list(admin_pages.with_rows_by_id(listing).result_list) == [other]


def test_a_task_result_reads_its_return_value_from_a_private_field(settings):
    settings.TASKS = samples.TASKS
    result = samples.elsewhere.enqueue()
    internals.set_return_value(result, "changed")
    assert result.return_value == "changed"


def test_autocommit_is_turned_on_for_one_connection_alone(spare):
    shared = spare.settings_dict = {**spare.settings_dict, "AUTOCOMMIT": False}
    spare.close()
    assert not spare.get_autocommit()
    internals.use_autocommit(spare)
    assert (spare.get_autocommit(), shared["AUTOCOMMIT"]) == (True, False)


def test_each_atomic_block_can_be_told_from_the_next(transactional_db):
    assert internals.innermost_atomic(connection) is None
    with transaction.atomic():
        outer = internals.innermost_atomic(connection)
        with transaction.atomic():
            assert internals.innermost_atomic(connection) not in (None, outer)
        assert internals.innermost_atomic(connection) is outer


def test_a_command_is_taken_only_from_the_app_that_is_named(monkeypatch):
    monkeypatch.setitem(get_commands(), "runjobs", "theirs")
    management.take_command("runjobs", from_app="other", for_app="porch_django")
    assert get_commands()["runjobs"] == "theirs"
    management.take_command("runjobs", from_app="theirs", for_app="porch_django")
    assert get_commands()["runjobs"] == "porch_django"
