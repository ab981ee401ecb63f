"""Giving those who are not signed in a lasting place in a percentage."""

import secrets
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from asgiref.sync import iscoroutinefunction, markcoroutinefunction
from django.conf import settings
from django.http import HttpRequest, HttpResponseBase
from django.utils.cache import patch_vary_headers

COOKIE = "porch_visitor"
LIFETIME = timedelta(days=365)

_ATTRIBUTE = "_porch_visitor"


class Visitor:
    """A browser. It has no id until a flag asks for one."""

    def __init__(self, cookie_reader: Callable[..., str | None]) -> None:
        self._read = cookie_reader
        self._id = ""
        self._new = False

    def id(self) -> str:
        if not self._id:
            known = self._read(COOKIE, default=None)
            self._id, self._new = known or secrets.token_hex(16), not known
        return self._id

    def remember(self, request: HttpRequest, response: HttpResponseBase) -> None:
        if self._id:
            patch_vary_headers(response, ["Cookie"])
        if self._new:
            response.set_signed_cookie(
                COOKIE,
                self._id,
                max_age=LIFETIME,
                domain=settings.SESSION_COOKIE_DOMAIN,
                secure=settings.SESSION_COOKIE_SECURE or request.is_secure(),
                httponly=True,
                samesite=settings.SESSION_COOKIE_SAMESITE or None,
            )


def visitor_id(given: object) -> str:
    """Empty unless `given` is a request that came through the middleware."""
    visitor: Visitor | None = getattr(given, _ATTRIBUTE, None)
    return visitor.id() if visitor else ""


class VisitorMiddleware:
    """Lets a request with no user count in a percentage, by an id in a signed cookie."""

    sync_capable = async_capable = True

    def __init__(self, get_response: Callable[[HttpRequest], Any]) -> None:
        self.get_response = get_response
        self._is_async = iscoroutinefunction(get_response)
        if self._is_async:
            markcoroutinefunction(self)

    def __call__(self, request: HttpRequest) -> Any:
        visitor = Visitor(request.get_signed_cookie)
        setattr(request, _ATTRIBUTE, visitor)
        if self._is_async:
            return self._respond_async(request, visitor)
        response = self.get_response(request)
        visitor.remember(request, response)
        return response

    async def _respond_async(self, request: HttpRequest, visitor: Visitor) -> Any:
        response = await self.get_response(request)
        visitor.remember(request, response)
        return response
