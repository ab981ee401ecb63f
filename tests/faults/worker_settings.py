"""A project with error mail, a second alias, Redis or django-tenants, as the environment says."""

import os

import dj_database_url
import django

from tests.faults.settings import *  # noqa: F403
from tests.faults.settings import DATABASES, FOLDER, INSTALLED_APPS

INSTALLED_APPS.append("tests.faults.worker_app")
TASKS = {"default": {"BACKEND": "porch_django.task_backend.TaskBackend"}}

if os.environ.get("FAULTS_MAIL"):
    ADMINS = ["ops@example.com" if django.VERSION >= (6, 0) else ("", "ops@example.com")]
    EMAIL_BACKEND = "django.core.mail.backends.filebased.EmailBackend"
    EMAIL_FILE_PATH = FOLDER / "mail"
if url := os.environ.get("FAULTS_SECOND_URL"):
    DATABASES["second"] = dj_database_url.parse(url)
if url := os.environ.get("FAULTS_REDIS_URL"):
    CACHES = {
        "default": {"BACKEND": "django.core.cache.backends.redis.RedisCache", "LOCATION": url}
    }
if os.environ.get("FAULTS_TENANTS"):
    DATABASES["default"]["ENGINE"] = "django_tenants.postgresql_backend"
    DATABASE_ROUTERS = ["django_tenants.routers.TenantSyncRouter"]
    SHARED_APPS = INSTALLED_APPS = ["django_tenants", *INSTALLED_APPS]
    TENANT_APPS = ["tests.app"]
    TENANT_MODEL = "app.Note"  # It must name a model. Schemas are chosen by name here.
