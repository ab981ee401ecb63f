import os

from celery.schedules import crontab

from tests.settings import DATABASES, SECRET_KEY  # noqa: F401

INSTALLED_APPS = ["porch_django", "product"]
PORCH = {"RUN_DIR": os.environ["PRODUCT_RUN_DIR"]}
TIME_ZONE = "Asia/Tokyo"

CELERY_BROKER_URL = CELERY_RESULT_BACKEND = os.environ["PRODUCT_BROKER"]
CELERY_TASK_SERIALIZER = "json"
CELERY_TASK_ROUTES = {"product.tasks.e*": {"queue": "other"}}
CELERY_BEAT_SCHEDULE = {
    name: {"task": "product.tasks.echo", "schedule": schedule, "args": (name,)}
    for name, schedule in {
        "Friday the 13th": crontab(0, 9, day_of_month=13, day_of_week="friday"),
        "steps": crontab("5-50/20", "*/7"),
        "wrapped": crontab(30, "22-1", "fri-mon"),
        "lists": crontab([0, 15], {6}, day_of_month="1,31", month_of_year="*/5"),
        "leap day": crontab(0, 0, day_of_month=29, month_of_year="feb"),
        "first Monday": crontab(0, 8, day_of_week=1, day_of_month="1-7"),
    }.items()
}
