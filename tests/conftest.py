import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings as hypothesis_settings

hypothesis_settings.register_profile("quick", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("quick")


@pytest.fixture(autouse=True)
def run_dir(settings):
    """Each test's own RUN_DIR. Not under `tmp_path`, which is too long for a socket's name."""
    folder = Path(tempfile.mkdtemp(prefix="porch-test-"))
    settings.PORCH = {"RUN_DIR": folder}
    yield folder
    shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
def configure(settings, run_dir):
    """Change keys of the PORCH setting for this test."""

    def change(**values):
        settings.PORCH = {**settings.PORCH, **values}

    return change
