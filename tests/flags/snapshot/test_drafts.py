from contextlib import contextmanager

import pytest
from asgiref.sync import async_to_sync
from django.db import IntegrityError, connection, connections, transaction
from django.test import TestCase

from porch_django import flags
from porch_django.admin.flags.flag_admin import FlagAdmin
from porch_django.flags.snapshot import drafts, store
from porch_django.models import Flag
from porch_django.signals import flag_changed
from tests.app.models import Note
from tests.flags.helpers import elsewhere

committing = pytest.mark.django_db(transaction=True)


@contextmanager
def rolled_back():
    with transaction.atomic():
        yield
        transaction.set_rollback(True)


@committing
@pytest.mark.parametrize("warm", [False, True])
def test_only_the_writer_sees_an_uncommitted_change(warm, django_assert_num_queries):
    Flag.objects.create(name="banner", on=0)
    if warm:
        assert not flags.is_on("banner")
    with rolled_back():
        flags.set("banner", True)
        assert not flags.is_on("other")  # A cold map is filled from inside the transaction.
        with django_assert_num_queries(0):
            assert flags.is_on("banner")
            assert not flags.is_on("other")
        assert not elsewhere(lambda: flags.is_on("banner"))
    with django_assert_num_queries(0):
        assert not flags.is_on("banner")
    assert not drafts.pending


@committing
def test_a_savepoint_takes_back_only_its_own_change():
    with transaction.atomic():
        flags.set("banner", True)
        with rolled_back():
            Flag.objects.all().delete()
            assert not flags.is_on("banner")
        assert flags.is_on("banner")
    assert elsewhere(lambda: flags.is_on("banner"))


@committing
def test_an_earlier_callback_sees_the_change_and_cannot_hide_it():
    seen = []

    def earlier():
        seen.append(elsewhere(lambda: flags.is_on("banner")))
        raise RuntimeError

    assert not flags.is_on("banner")
    with pytest.raises(RuntimeError), transaction.atomic():
        transaction.on_commit(earlier)
        flags.set("banner", True)
    assert seen == [True]
    assert flags.is_on("banner")


@committing
def test_an_old_snapshot_does_not_reach_the_map(monkeypatch):
    flags.set("banner", False)
    if connection.vendor == "sqlite":
        monkeypatch.setattr(connections["default"], "transaction_mode", None)
    elif connection.vendor == "mysql":
        connection.cursor().execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
    with transaction.atomic():
        if connection.vendor == "postgresql":
            connection.cursor().execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        assert Flag.objects.get().on == 0
        elsewhere(lambda: Flag.objects.update(on=1))
        assert Flag.objects.get().on == 0
        assert flags.is_on("banner")


@committing
def test_a_broken_transaction_can_still_read():
    flags.set("banner", True)
    note = Note.objects.create()
    with transaction.atomic():
        with pytest.raises(IntegrityError):
            Note.objects.create(pk=note.pk)
        store.publish()
        assert flags.is_on("banner")


@committing
def test_the_signal_follows_the_commit_and_survives_a_bad_receiver():
    heard = []

    def bad(**kwargs):
        raise RuntimeError

    def good(name, before, after, **kwargs):
        heard.append((name, before, after, flags.is_on(name)))

    flag_changed.connect(bad)
    flag_changed.connect(good)
    try:
        with rolled_back():
            flags.set("banner", False)
        with transaction.atomic():
            flags.set("banner", True)
            assert heard == []
        flags.set("banner", True)
        Flag.objects.all().delete()
    finally:
        flag_changed.disconnect(bad)
        flag_changed.disconnect(good)
    on = flags.FlagState(True)
    assert heard == [("banner", None, on, True), ("banner", on, None, False)]


@committing
def test_atomic_requests(admin_client, monkeypatch):
    monkeypatch.setitem(connection.settings_dict, "ATOMIC_REQUESTS", True)
    assert not flags.is_on("banner")
    admin_client.post("/admin/porch/flag/switch/", {"name": "banner", "on": 1})
    assert flags.is_on("banner")
    monkeypatch.setattr(FlagAdmin, "message_user", lambda *args: 1 / flags.is_on("banner"))
    with pytest.raises(ZeroDivisionError):
        admin_client.post("/admin/porch/flag/switch/", {"name": "banner", "on": 0})
    assert flags.is_on("banner")


class InsideTestCase(TestCase):
    @classmethod
    def setUpTestData(cls):
        flags.set("shared", True)

    def test_a_change_ends_with_its_test(self):
        assert flags.is_on("shared") and not flags.is_on("banner")
        flags.set("banner", True)
        flags.set("shared", False)
        with self.assertNumQueries(0):
            assert flags.is_on("banner") and not flags.is_on("shared")

    test_and_again = test_a_change_ends_with_its_test

    def test_running_the_callbacks_leaks_nothing(self):
        with self.captureOnCommitCallbacks(execute=True):
            flags.set("banner", True)
        assert flags.is_on("banner")
        assert not elsewhere(lambda: flags.is_on("banner"))

    def test_async_code_sees_its_callers_change(self):
        async def check():
            await flags.aset("banner", True)
            return flags.is_on("banner"), await flags.ais_on("banner"), flags.is_on("other")

        assert async_to_sync(check)() == (True, True, False)
