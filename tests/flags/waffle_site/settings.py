from tests import settings as shared
from tests.settings import *  # noqa: F403

INSTALLED_APPS = [*shared.INSTALLED_APPS, "waffle"]
