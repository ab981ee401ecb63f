import os
import shutil
import tempfile

import pytest

from porch_django import host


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
