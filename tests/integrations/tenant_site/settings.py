import os

from tests.faults.settings import *  # noqa: F403
from tests.faults.settings import DATABASES, INSTALLED_APPS

DATABASES["default"]["ENGINE"] = "django_tenants.postgresql_backend"
DATABASE_ROUTERS = ["django_tenants.routers.TenantSyncRouter"]
INSTALLED_APPS = ["django_tenants", *INSTALLED_APPS, "tests.integrations.tenant_site"]
SHARED_APPS = [app for app in INSTALLED_APPS if app != os.environ.get("NOT_SHARED")]
TENANT_APPS = ["django.contrib.auth", "tests.app", *os.environ.get("PER_TENANT", "").split()]
TENANT_MODEL = "tenant_site.Client"
TENANT_DOMAIN_MODEL = "tenant_site.Domain"
TENANT_LIMIT_SET_CALLS = "LIMIT_SET_CALLS" in os.environ
SHOW_PUBLIC_IF_NO_TENANT_FOUND = True
MIDDLEWARE = ["django_tenants.middleware.main.TenantMainMiddleware"]
ALLOWED_HOSTS = ["*"]
ROOT_URLCONF = "tests.integrations.tenant_site.urls"
TASKS = {"default": {"BACKEND": "porch_django.task_backend.TaskBackend"}}
CACHES = {
    name: {"BACKEND": f"porch_django.cache.{kind}", "KEY_FUNCTION": "django_tenants.cache.make_key"}
    for name, kind in [("default", "SharedCache"), ("fifo", "FifoCache")]
}
