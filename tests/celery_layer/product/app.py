from celery import Celery

app = Celery("product")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.autodiscover_tasks()
