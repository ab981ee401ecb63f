"""Log handlers of the kinds that projects have. FAULTS_LOG_HANDLER names one."""

import logging
import threading

from django.apps import apps
from django.conf import settings


class Hanging(logging.Handler):
    def handle(self, record):
        if (settings.FOLDER / "gate-hang").exists():
            threading.Event().wait()


class Storing(logging.Handler):
    def emit(self, record):
        apps.get_model("app.Note").objects.create(text="death" if "died" in record.msg else "other")
