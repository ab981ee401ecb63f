"""The JSON routes. Each needs the header `Authorization: Bearer <token>`."""

import functools
import json
from collections.abc import Callable
from typing import Any

from django.conf import settings
from django.core.exceptions import BadRequest, RequestDataTooBig
from django.http import HttpRequest, JsonResponse
from django.utils.crypto import constant_time_compare
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_GET, require_POST

from example_project.shop.forms import OrderForm
from porch_django import flags
from porch_django.models import Job


def json_route(view: Callable[..., JsonResponse]) -> Callable[..., JsonResponse]:
    @csrf_exempt  # No cookie grants access here, so there is no request to forge.
    @functools.wraps(view)
    def guarded(request: HttpRequest, **kwargs: str) -> JsonResponse:
        scheme, _, token = request.headers.get("Authorization", "").strip().partition(" ")
        expected = settings.SHOP_API_TOKEN  # type: ignore[misc, unused-ignore]
        if not (
            token and scheme.lower() == "bearer" and constant_time_compare(token.strip(), expected)
        ):
            error = {"error": "Send the shop's token as `Authorization: Bearer <token>`."}
            return JsonResponse(error, status=401, headers={"WWW-Authenticate": "Bearer"})
        try:
            return view(request, **kwargs)
        except (BadRequest, RequestDataTooBig) as reason:
            return JsonResponse({"error": str(reason)}, status=400)

    return guarded


def _body(request: HttpRequest, *keys: str) -> dict[str, Any]:
    try:
        body = json.loads(request.body or "{}")
    except (ValueError, RecursionError) as error:
        raise BadRequest(f"The body is not JSON: {error}.") from None
    if not isinstance(body, dict):
        raise BadRequest("The body must be a JSON object.")
    if unknown := body.keys() - keys:
        raise BadRequest(f"There is no key {min(unknown)[:50]!r}. Use {', '.join(keys)}.")
    return body


@json_route
@require_POST
def create_order(request: HttpRequest) -> JsonResponse:
    form = OrderForm({"quantity": 1} | _body(request, *OrderForm.base_fields))
    if not (order := form.place()):
        raise BadRequest(" ".join(f"{name}: {errors[0]}" for name, errors in form.errors.items()))
    url = request.build_absolute_uri(order.get_absolute_url())
    answer = {"id": order.pk, "total": order.total, "url": url}
    return JsonResponse(answer, status=201, headers={"Location": url})


@json_route
@require_GET
def count_jobs(request: HttpRequest) -> JsonResponse:
    return JsonResponse({"pending": Job.objects.exclude(state="failed").count()})


@json_route
@require_POST
def set_flag(request: HttpRequest, name: str) -> JsonResponse:
    """The caller names the value, so a repeated request can't flip the flag back."""
    body = _body(request, "on", "percent")
    if not isinstance(body.get("on"), bool):
        raise BadRequest('Send {"on": true} or {"on": false}.')
    try:
        flags.set(name, **body, by="the shop's API")
    except (TypeError, ValueError) as error:
        raise BadRequest(error) from None
    return JsonResponse({"name": name.strip().lower(), **body})
