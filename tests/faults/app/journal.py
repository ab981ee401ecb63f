"""Evidence that no rollback or kill can take back: one line of a shared file per event."""

import json
import os
import time

from django.conf import settings


def record(event, value=None):
    with (settings.FOLDER / "journal").open("ab", buffering=0) as file:
        file.write(json.dumps([event, value, os.getpid()]).encode() + b"\n")


def is_open(gate):
    return (settings.FOLDER / f"gate-{gate}").exists()


def wait_at(gate):
    while not is_open(gate):
        time.sleep(0.01)
