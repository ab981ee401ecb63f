from contextlib import suppress

import pytest
from django.conf import settings
from django.contrib.auth.models import Group
from django.core import checks
from django.db import IntegrityError, transaction
from django.db.models.signals import pre_delete
from django.test import TestCase, TransactionTestCase, override_settings

from porch_django.jobs import enqueue, job, result
from porch_django.models import Job
from porch_django.runner import eager
from porch_django.testing import drain, enqueued

ran = []


@pytest.fixture(autouse=True)
def _forget_runs():
    ran.clear()


@job("eager.note", keep=True)
def note(what):
    ran.append(what)
    return what


@job("eager.fail")
def fail():
    raise ZeroDivisionError


@job("eager.groups")
def count_groups():
    ran.append(Group.objects.count())


def roll_back(**options):
    with suppress(KeyError), transaction.atomic(**options):
        note.enqueue("rolled back")
        raise KeyError


class Blocks:
    """What must hold under every kind of test."""

    def setUp(self):
        self.enterContext(override_settings(PORCH={**settings.PORCH, "EAGER": True}))

    def test_outside_a_block_a_job_runs_at_once(self):
        assert result(note.enqueue(1)).value == 1
        assert not Job.objects.exists()

    def test_jobs_run_in_order_as_the_outermost_block_ends(self):
        with transaction.atomic():
            note.enqueue(1)
            with transaction.atomic():
                note.enqueue(2)
            assert ran == []
        assert ran == [1, 2]

    def test_a_block_that_raises_runs_nothing(self):
        roll_back()
        note.enqueue("next")
        assert ran == ["next"]

    def test_a_block_that_is_marked_for_rollback_runs_nothing(self):
        with transaction.atomic():
            note.enqueue(1)
            transaction.set_rollback(True)
        note.enqueue("next")
        assert ran == ["next"]

    def test_an_inner_rollback_spares_the_other_jobs(self):
        with transaction.atomic():
            note.enqueue(1)
            roll_back()
            count_groups.enqueue()
            roll_back()
            note.enqueue(2)
        assert ran == [1, 0, 2]

    def test_an_outer_rollback_takes_back_an_inner_success(self):
        with suppress(KeyError), transaction.atomic():
            with transaction.atomic():
                note.enqueue(1)
            raise KeyError
        assert ran == []

    def test_a_failed_block_without_a_savepoint_dooms_the_outer_one(self):
        with transaction.atomic():
            note.enqueue(1)
            roll_back(savepoint=False)
        assert ran == []

    def test_a_swallowed_database_error_runs_nothing(self):
        Group.objects.create(name="taken")
        with transaction.atomic():
            note.enqueue(1)
            with suppress(IntegrityError):
                Group.objects.create(name="taken")
        assert ran == []

    def test_a_job_from_a_delete_signal_runs_once_the_row_is_gone(self):
        def receiver(**kwargs):
            count_groups.enqueue()

        pre_delete.connect(receiver, Group)
        try:
            Group.objects.create(name="old").delete()
        finally:
            pre_delete.disconnect(receiver, Group)
        assert ran == [0]

    def test_a_failure_is_recorded_and_raised_and_stops_no_other_job(self):
        with pytest.raises(ZeroDivisionError), transaction.atomic():
            fail.enqueue()
            note.enqueue(1)
        assert ran == [1]
        assert Job.objects.get().attempts == 1

    def test_a_jobs_own_jobs_run_at_once(self):
        parent.enqueue()
        assert ran == ["before", "child", "after"]

    def test_an_atomic_jobs_own_jobs_run_only_if_it_commits(self):
        atomic_parent.enqueue(False)
        with pytest.raises(KeyError):
            atomic_parent.enqueue(True)
        assert ran == ["parent", "child", "parent"]


@job("eager.parent")
def parent():
    ran.append("before")
    note.enqueue("child")
    ran.append("after")


@job("eager.atomic_parent", atomic=True)
def atomic_parent(fails):
    note.enqueue("child")
    ran.append("parent")
    if fails:
        raise KeyError


class TestInTestCase(Blocks, TestCase):
    pass


class TestInTransactionTestCase(Blocks, TransactionTestCase):
    pass


@pytest.fixture
def _eager(configure):
    configure(EAGER=True)


@pytest.mark.django_db
@pytest.mark.usefixtures("_eager")
class TestWithPytest(Blocks):
    def test_a_delay_is_skipped(self):
        note.using(delay=3600).enqueue(1)
        assert ran == [1]

    def test_many_jobs_run(self):
        assert note.enqueue_many({"what": n} for n in range(3)) == 3
        assert ran == [0, 1, 2]

    def test_it_follows_the_setting_and_leaves_older_jobs_waiting(self):
        with override_settings(PORCH={}):
            note.enqueue("older")
        note.enqueue("eager")
        assert (ran, enqueued(note)) == (["eager"], [{"what": "older"}])
        assert drain() == 1

    def test_a_job_that_enqueues_itself_needs_no_stack(self):
        countdown.enqueue(100)
        assert ran == list(range(100, -1, -1))

    def test_a_job_that_enqueues_itself_for_ever_is_stopped(self, monkeypatch):
        monkeypatch.setattr(eager, "MAX_FOLLOWERS", 5)
        with pytest.raises(RuntimeError, match="enqueue itself"):
            countdown.enqueue(-1)

    def test_on_failure_runs_too(self):
        with pytest.raises(ZeroDivisionError):
            fail_for_good.enqueue("mourned")
        assert ran == ["mourned"]

    def test_duplicates_in_one_block_merge(self):
        with transaction.atomic():
            once.enqueue()
            once.enqueue()
        assert ran == ["once"]

    def test_an_async_job_runs_and_enqueues(self):
        relay.enqueue()
        assert ran == ["relayed"]

    def test_a_kind_with_no_handler_waits(self, caplog):
        enqueue("eager.elsewhere")
        assert enqueued("eager.elsewhere") == [{}]
        assert "No handler here" in caplog.text


@pytest.mark.django_db(transaction=True)
@pytest.mark.usefixtures("_eager")
class TestWithPytestAndCommits(Blocks):
    def test_a_commit_counts_though_an_on_commit_callback_raises(self):
        with pytest.raises(ZeroDivisionError), transaction.atomic():
            note.enqueue("committed")
            transaction.on_commit(fail)
        assert ran == ["committed"]

    def test_a_commit_that_the_database_refuses_runs_nothing(self):
        with pytest.raises(IntegrityError), transaction.atomic():
            note.enqueue("refused")
            Group.permissions.through.objects.create(group_id=10**6, permission_id=10**6)
        assert ran == []


@job("eager.countdown")
def countdown(n):
    if n:
        countdown.enqueue(n - 1)
    ran.append(n)


@job("eager.fail_for_good", max_attempts=1, on_failure=note)
def fail_for_good(what):
    raise ZeroDivisionError


@job("eager.once", unique=True)
def once():
    ran.append("once")


@job("eager.relay")
async def relay():
    await note.aenqueue("relayed")


@pytest.mark.parametrize(("value", "errors"), [(True, 1), ("1", 1), (" False", 0)])
def test_the_deployment_check_refuses_it(settings, value, errors):
    settings.PORCH = {"EAGER": value}
    for deploy in (False, True):
        found = checks.run_checks(tags=["porch"], include_deployment_checks=deploy)
        assert len([m for m in found if "EAGER" in m.msg]) == errors * deploy
