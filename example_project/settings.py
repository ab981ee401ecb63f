import os
from urllib.parse import quote

import dj_database_url
import django

from example_project.local import DATA_DIR, secret

SECRET_KEY = secret("secret_key")
SHOP_API_TOKEN = secret("api_token", 16)
DEBUG = os.environ.get("SHOP_DEBUG", "").strip().lower() in ("1", "true", "yes", "on")
ALLOWED_HOSTS = ["127.0.0.1", "localhost"]

INSTALLED_APPS = [
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "porch_django",
    "django_extensions",
    "example_project.shop",
    "example_project.imports",
    "example_project.demo",
]
if django.VERSION < (6, 0):
    INSTALLED_APPS.append("django_tasks")

_SQLITE_URL = f"sqlite:///{quote(str(DATA_DIR / 'shop.sqlite3'))}"
database = dj_database_url.parse(
    os.environ.get("DATABASE_URL", "").strip() or _SQLITE_URL,
    conn_max_age=60,
    conn_health_checks=True,
)
if database["ENGINE"] == "django.db.backends.sqlite3":
    # Requests and jobs write at the same time. These make them take turns instead of failing.
    database["OPTIONS"] = {
        "transaction_mode": "IMMEDIATE",
        "timeout": 20,
        "init_command": "PRAGMA journal_mode=WAL",
    }
DATABASES = {"default": database}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

CACHES = {"default": {"BACKEND": "porch_django.cache.SharedCache"}}
TASKS = {
    "default": {
        "BACKEND": "porch_django.task_backend.TaskBackend",
        "QUEUES": ["default", "mail"],
        "OPTIONS": {"MAX_ATTEMPTS": 5},
    }
}

ROOT_URLCONF = "example_project.urls"
WSGI_APPLICATION = "example_project.wsgi.application"
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "porch_django.flags.VisitorMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
]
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
TIME_ZONE = "UTC"

STATIC_URL = "static/"
WHITENOISE_USE_FINDERS = True  # Serves each app's files with no collectstatic.

# Mail lands in the data folder, a file for each message.
DEFAULT_FROM_EMAIL = "shop@example.com"
_MAIL_TO_FILES = "django.core.mail.backends.filebased.EmailBackend"
if django.VERSION >= (6, 1):
    MAILERS = {"default": {"BACKEND": _MAIL_TO_FILES, "OPTIONS": {"file_path": DATA_DIR / "mail"}}}
else:
    EMAIL_BACKEND, EMAIL_FILE_PATH = _MAIL_TO_FILES, DATA_DIR / "mail"

# porch needs no entry here: with none, it writes its own lines to stderr.
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"line": {"format": "%(asctime)s shop %(levelname)s %(message)s"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "line"}},
    "loggers": {
        "django": {"handlers": ["stderr"], "level": "ERROR"},
        "example_project": {"handlers": ["stderr"], "level": "INFO"},
    },
}
