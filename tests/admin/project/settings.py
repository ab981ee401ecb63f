from tests import settings as shared
from tests.settings import *  # noqa: F403

DATABASES = {"default": {**shared.database, "TEST": {"MIGRATE": False}}}
INSTALLED_APPS = [
    "django.contrib.admin.apps.SimpleAdminConfig",
    *(app for app in shared.INSTALLED_APPS if app != "django.contrib.admin"),
    "tests.admin.project",
]
AUTH_USER_MODEL = "project.Operator"
ROOT_URLCONF = "tests.admin.project.urls"
FORCE_SCRIPT_NAME = "/shop"
STATIC_URL = "/shop/static/"
USE_TZ = False
