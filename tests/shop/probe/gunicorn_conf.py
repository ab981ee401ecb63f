from porch_django.gunicorn import *  # noqa: F403
