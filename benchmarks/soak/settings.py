import os

SECRET_KEY = "only-for-the-soak"
INSTALLED_APPS = ["porch_django", "benchmarks.soak"]
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.postgresql",
        "HOST": os.environ["SOAK_DATABASE_HOST"],
        "NAME": "postgres",
        "USER": "soak",
    }
}
CACHES = {"default": {"BACKEND": "porch_django.cache.SharedCache", "TIMEOUT": None}}
PORCH = {
    "RUN_DIR": os.environ["SOAK_RUN_DIR"],
    "LEASE": os.environ["SOAK_LEASE"],
    "ASYNC_JOBS": 20,
    "SHUTDOWN_GRACE": 1,
}
