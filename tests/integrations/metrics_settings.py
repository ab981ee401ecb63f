"""A project whose URLs are the manual's recipe, which the test writes to its folder."""

import os

from tests.faults.settings import *  # noqa: F403

ALLOWED_HOSTS = ["127.0.0.1"]
METRICS_TOKEN = "only-for-tests"
MIDDLEWARE = [f"{__name__}.name_the_worker"]
ROOT_URLCONF = "recipe"


def name_the_worker(get_response):
    def middleware(request):
        response = get_response(request)
        response["Worker"] = os.getpid()
        return response

    return middleware
