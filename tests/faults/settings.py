"""Settings for the children of the fault tests. The environment says what differs."""

import json
import os
from pathlib import Path

import dj_database_url

database = dj_database_url.config()
if database["ENGINE"].endswith("sqlite3"):
    database["OPTIONS"] = {
        "transaction_mode": "IMMEDIATE",
        "timeout": 20,
        "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=OFF",
    }
DATABASES = {"default": database | json.loads(os.environ.get("FAULTS_DATABASE", "{}"))}

FOLDER = Path(os.environ["FAULTS_FOLDER"])
PORCH = json.loads(os.environ["FAULTS_PORCH"])
SECRET_KEY = "only-for-tests"
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
STATIC_URL = "/static/"
STATIC_ROOT = FOLDER / "static"
USE_TZ = "FAULTS_NAIVE" not in os.environ
TIME_ZONE = os.environ.get("FAULTS_NAIVE", "Europe/Berlin")
INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.staticfiles",
    "porch_django",
    "tests.app",
    "tests.faults.app.apps.FaultsConfig",
    *os.environ.get("FAULTS_APPS", "").split(),
]
if handler := os.environ.get("FAULTS_LOG_HANDLER"):
    LOGGING = {
        "version": 1,
        "handlers": {"own": {"class": f"tests.faults.app.handlers.{handler}"}},
        "loggers": {"porch_django": {"handlers": ["own"], "level": "INFO"}},
    }
