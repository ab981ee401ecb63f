import ctypes
import os
import signal
import time

from django.db import transaction

from porch_django.runner.claiming.actor import Actor
from tests.shop.probe.jobs import linger, nap


def break_runner_once():
    step = Actor._step

    def die(*args):
        Actor._step = step
        raise SystemExit

    Actor._step = die


def probe(get_response):
    def middleware(request):
        if "linger" in request.GET:
            linger.enqueue()
        if "nap" in request.GET:
            nap.enqueue()
        if "break-runner" in request.GET:
            break_runner_once()
        if request.GET.get("hang") == "python":
            time.sleep(600)
        if request.GET.get("hang") == "c":  # As in a query: no Python signal handler gets to run.
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGABRT, signal.SIGTERM])
            ctypes.CDLL(None).sleep(600)
        if "roll-back" in request.GET:
            with transaction.atomic():
                response = get_response(request)
                transaction.set_rollback(True)
        else:
            response = get_response(request)
        response["X-Worker"] = os.getpid()
        return response

    return middleware
