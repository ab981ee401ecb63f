"""The shop with the probe app. No sweep, lease or refresh comes in time to hide a fault."""

import os

from example_project.settings import *  # noqa: F403
from example_project.settings import DATA_DIR, INSTALLED_APPS, MIDDLEWARE

INSTALLED_APPS = [*INSTALLED_APPS, "tests.shop.probe"]
if os.environ.get("PORCH_LISTED_LAST"):
    INSTALLED_APPS.sort(key=lambda app: app == "porch_django")
MIDDLEWARE = ["tests.shop.probe.middleware.probe", *MIDDLEWARE]
PASSWORD_HASHERS = ["tests.shop.probe.hashers.QuickHasher"]
PORCH = {
    "RUN_DIR": os.environ.get("TEST_RUN_DIR", DATA_DIR),
    "POLL_INTERVAL": 600,
    "LEASE": 600,
    "FLAG_REFRESH": 600,
    "SHUTDOWN_GRACE": 600,
}
