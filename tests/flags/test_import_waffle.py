import os
import subprocess
import sys

import pytest
from django.core.management import CommandError, call_command


@pytest.mark.slow
def test_moving_from_django_waffle():
    """In a process of its own, where waffle is an installed app."""
    pytest.importorskip("waffle")
    environment = {
        "DJANGO_SETTINGS_MODULE": "tests.flags.waffle_site.settings",
        "DATABASE_URL": "sqlite://:memory:",
    }
    command = [
        sys.executable,
        "-m",
        "django",
        "test",
        "--noinput",
        "tests.flags.waffle_site.moving",
    ]
    done = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=170
    )
    assert done.returncode == 0 and "Ran 3 tests" in done.stderr, done.stderr


def test_without_waffle_the_command_says_what_is_missing():
    with pytest.raises(CommandError, match="INSTALLED_APPS"):
        call_command("porch", "import-waffle")
