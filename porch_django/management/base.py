from contextlib import suppress
from typing import Any

from django.core.management.base import BaseCommand
from django.db import OperationalError


class PatientCommand(BaseCommand):
    """A command that deals with a database outage by itself."""

    def check(self, *args: Any, **kwargs: Any) -> None:
        # On MySQL, Django's own checks of some fields connect.
        with suppress(OperationalError):
            super().check(*args, **kwargs)
