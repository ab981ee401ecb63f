from django.apps import AppConfig
from django.db.backends.signals import connection_created

from benchmarks import systems
from benchmarks.project import query_log


class ProjectConfig(AppConfig):
    name = "benchmarks.project"
    label = "bench"
    default_auto_field = "django.db.models.BigAutoField"

    def ready(self) -> None:
        if query_log.PATH:
            connection_created.connect(query_log.attach)
        if systems.NAME in systems.QUEUES:
            systems.current()  # Registers the handlers.
