import os
import shutil
import sys
import tempfile

import pytest

from porch_django import flags
from porch_django.jobs import job
from porch_django.models import Job
from porch_django.support import host
from tests.processes import Children
from tests.waiting import wait_for

pytestmark = [pytest.mark.database, pytest.mark.posix]


@pytest.fixture
def default_dir(settings, tmp_path, monkeypatch):
    settings.PORCH = {}
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    host._default_dir.cache_clear()
    yield host.run_dir("default")
    host._default_dir.cache_clear()


def test_the_default_folder_is_private(default_dir):
    assert default_dir.stat().st_mode & 0o777 == 0o700


def test_a_default_folder_of_someone_elses_is_refused_in_one_line(default_dir, monkeypatch, caplog):
    monkeypatch.setattr(os, "geteuid", lambda: default_dir.stat().st_uid + 1)
    assert [host.run_dir("default"), host.run_dir("default")] == [None, None]
    assert len(caplog.messages) == 1


def test_a_link_planted_under_the_default_name_is_refused(default_dir, tmp_path):
    default_dir.rmdir()
    default_dir.symlink_to(tmp_path)
    assert host.run_dir("default") is None


def test_with_no_temporary_folder_work_goes_on_after_one_line(
    start_runner, settings, monkeypatch, caplog
):
    def none_is_writable():
        raise FileNotFoundError("No usable temporary directory found")

    settings.PORCH = {}
    monkeypatch.setattr(tempfile, "gettempdir", none_is_writable)
    monkeypatch.setattr(host, "_warned", set())
    host._default_dir.cache_clear()
    for on in (True, False):
        flags.set("banner", on)
        assert flags.is_on("banner") is on
    job("noop")(lambda: None).enqueue()
    start_runner()
    wait_for(lambda: not Job.objects.exists())
    assert wait_for(lambda: caplog.text.count("No usable temporary directory")) == 1


def folders(temporary, cwd, database, then=""):
    """The default folders that a new process prints."""
    code = (
        "import os; from django.conf import settings; from porch_django.support import host\n"
        f"settings.configure(DATABASES={{'default': {database!r}}})\n"
        f"print(host.run_dir('default')); {then}"
    )
    cwd.mkdir(exist_ok=True)
    with Children(cwd, {"TMPDIR": temporary, "DJANGO_SETTINGS_MODULE": None}) as children:
        child = children.start(sys.executable, "-c", code, cwd=cwd)
        assert child.wait() == 0, child.log
        return child.log.splitlines()


def sqlite(name):
    return {"ENGINE": "django.db.backends.sqlite3", "NAME": name}


def test_a_sqlite_file_has_one_folder_of_its_own_however_it_is_named(run_dir, tmp_path):
    one, other = (folders(run_dir, tmp_path / name, sqlite("db.sqlite3")) for name in "ab")
    assert one != other
    uri = f"file:{tmp_path}/a/db.sqlite3?mode=rwc"
    assert folders(run_dir, tmp_path / "c", sqlite(uri)) == one


def test_postgresql_services_have_a_folder_each(run_dir, tmp_path):
    engine = {"ENGINE": "django.db.backends.postgresql"}
    one, other = (
        folders(run_dir, tmp_path / n, engine | {"OPTIONS": {"service": n}}) for n in "ab"
    )
    assert one != other


@pytest.mark.skipif(not host.POSIX or os.geteuid() != 0, reason="only root can change user")
def test_a_process_that_drops_root_gets_a_folder_of_its_own(run_dir, tmp_path):
    run_dir.chmod(0o1777)
    drop = "os.setuid(65534); print(host.run_dir('default'))"
    printed = folders(run_dir, tmp_path, sqlite("db.sqlite3"), drop)
    assert [(run_dir / folder).stat().st_uid for folder in printed] == [0, 65534]


def test_only_a_file_that_exists_and_can_be_locked_proves_a_death(run_dir):
    lock = host.LifeLock("default", "one")
    lock.hold()
    assert host.dead_locks("default") == {}
    shutil.rmtree(run_dir)
    assert host.dead_locks("default") == {}
    lock.hold()
    lock.leave_note("goodbye")
    lock.forget()
    assert host.dead_locks("default") == {run_dir / "one.lock": "goodbye"}
