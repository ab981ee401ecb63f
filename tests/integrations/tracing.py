import os
import subprocess
import sys

from django.core.handlers.wsgi import WSGIHandler
from django.test import RequestFactory


def get(path):
    """Through the WSGI handler, which tracers patch and the test client passes by."""
    response = WSGIHandler()(RequestFactory().get(path).environ, lambda *args: None)
    assert list(response)
    response.close()


def imports_before_setup(module):
    env = {**os.environ, "DJANGO_SETTINGS_MODULE": ""}
    return subprocess.run([sys.executable, "-c", f"import {module}"], env=env).returncode == 0
