import os

from django.db import transaction

from tests.shop.probe.jobs import linger


def probe(get_response):
    def middleware(request):
        if "linger" in request.GET:
            linger.enqueue()
        if "roll-back" in request.GET:
            with transaction.atomic():
                response = get_response(request)
                transaction.set_rollback(True)
        else:
            response = get_response(request)
        response["X-Worker"] = os.getpid()
        return response

    return middleware
