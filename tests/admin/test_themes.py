import os
import subprocess
import sys

import pytest


@pytest.mark.browser
@pytest.mark.timeout(360)  # A tour takes 100 s on two busy cores.
@pytest.mark.parametrize("theme", ["stock", "unfold", "grappelli", "jazzmin"])
def test_every_page_opens_and_every_action_works(theme):
    """In a process of its own, since a theme replaces the admin's site as Django starts."""
    environment = {
        "DJANGO_SETTINGS_MODULE": "tests.admin.themes.settings",
        "DATABASE_URL": "sqlite://:memory:",
        # Playwright keeps an event loop in the thread where the tour uses the ORM.
        "DJANGO_ALLOW_ASYNC_UNSAFE": "1",
        "THEME": theme,
    }
    command = [sys.executable, "-m", "django", "test", "--noinput", "tests.admin.themes.tour"]
    done = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=350
    )
    assert done.returncode == 0, done.stderr
    assert "Ran 1 test" in done.stderr
