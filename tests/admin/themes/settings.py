import os

from tests import settings as shared
from tests.settings import *  # noqa: F403

THEME = os.environ["THEME"]
DATABASES["default"]["TEST"]["MIGRATE"] = False  # noqa: F405
INSTALLED_APPS = [*([] if THEME == "stock" else [THEME]), *shared.INSTALLED_APPS]
ROOT_URLCONF = "tests.admin.themes.urls"
