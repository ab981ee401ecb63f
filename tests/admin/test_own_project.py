import os
import subprocess
import sys

import pytest


@pytest.mark.slow
def test_a_project_with_its_own_user_model_admin_site_and_prefix():
    command = [sys.executable, "-m", "django", "test", "tests.admin.project.tour"]
    environment = {
        "DJANGO_SETTINGS_MODULE": "tests.admin.project.settings",
        "DATABASE_URL": "sqlite://:memory:",
    }
    done = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    assert "Ran 2 tests" in done.stderr
