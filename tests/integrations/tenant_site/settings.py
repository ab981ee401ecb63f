import os

from tests.faults.settings import *  # noqa: F403
from tests.faults.settings import DATABASES, INSTALLED_APPS

DATABASES["default"]["ENGINE"] = "django_tenants.postgresql_backend"
DATABASE_ROUTERS = ["django_tenants.routers.TenantSyncRouter"]
INSTALLED_APPS = ["django_tenants", *INSTALLED_APPS, "tests.integrations.tenant_site"]
INSTALLED_APPS += ["django.contrib.admin", "django.contrib.sessions", "django.contrib.messages"]
SHARED_APPS = [app for app in INSTALLED_APPS if app != os.environ.get("NOT_SHARED")]
SHARED_APPS = [f"{app}.apps.PorchConfig" if app == "porch_django" else app for app in SHARED_APPS]
TENANT_APPS = ["django.contrib.auth", "tests.app", *os.environ.get("PER_TENANT", "").split()]
TENANT_MODEL = "tenant_site.Client"
TENANT_DOMAIN_MODEL = "tenant_site.Domain"
TENANT_LIMIT_SET_CALLS = "LIMIT_SET_CALLS" in os.environ
SHOW_PUBLIC_IF_NO_TENANT_FOUND = True
MIDDLEWARE = [
    "django_tenants.middleware.main.TenantMainMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
]
SESSION_ENGINE = "django.contrib.sessions.backends.signed_cookies"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]
ALLOWED_HOSTS = ["*"]
ROOT_URLCONF = "tests.integrations.tenant_site.urls"
TASKS = {"default": {"BACKEND": "porch_django.task_backend.TaskBackend"}}
CACHES = {
    name: {"BACKEND": f"porch_django.cache.{kind}", "KEY_FUNCTION": "django_tenants.cache.make_key"}
    for name, kind in [("default", "SharedCache"), ("fifo", "FifoCache")]
}
