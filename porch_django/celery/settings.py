"""`app.conf`: the few settings that mean something here, and a check of all the others."""

import os
import pkgutil
from collections.abc import Callable, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any

from django.core.exceptions import ImproperlyConfigured

from porch_django.celery import refusals

_DEFAULTS = {
    "broker_url": None,
    "task_always_eager": False,
    "task_default_queue": "celery",
    "task_eager_propagates": False,
    "task_routes": None,
    "timezone": None,
}
# The beginnings of settings about the broker, the result store and the workers.
_PASSED_OVER = (
    *("accept_content", "broker_", "control_", "event_", "security_", "worker_"),
    *("result_", "cache_", "database_", "redis_", "beat_max_loop", "beat_schedule_", "beat_sync"),
    *("task_acks_late", "task_reject_on_worker_lost", "task_send_sent", "task_publish_"),
    *("task_queue", "task_create_missing", "task_default_exchange", "task_default_routing"),
    *("task_default_delivery", "task_default_queue_type", "task_compression", "task_protocol"),
)
_AS_IT_IS = {"task_serializer": "json", "enable_utc": True}
# Where there is no namespace, these tell Celery's settings from a module's other names.
_CELERYS = ("task_", "beat_", "imports", "include", "enable_utc", "CELERY", "BROKER_")


class Settings:
    """Read at each use, so that `override_settings` is followed."""

    def __init__(self, changed: Callable[[], None]) -> None:
        vars(self).update(_changed=changed, _source={}, _prefix="", _no_schedule={})

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        found = self._read((self._prefix + name).upper() if self._prefix else name)
        if found is not None:
            return found
        if name == "beat_schedule":
            return self._no_schedule
        if name in _DEFAULTS or name.startswith(_PASSED_OVER):
            return _DEFAULTS.get(name)
        raise AttributeError(refusals.message("setting", name))

    def __setattr__(self, name: str, value: Any) -> None:
        self.update({name: value})

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)

    __setitem__ = __setattr__

    def get(self, name: str, default: Any = None) -> Any:
        return getattr(self, name, default)

    def update(self, settings: Mapping[str, Any] | None = None, /, **more: Any) -> None:
        for spelling, value in {**(settings or {}), **more}.items():
            name = spelling.lower().removeprefix(self._prefix.lower())
            _check(name, value, spelling)
            vars(self)[name] = value
        self._changed()

    def read_from(self, source: object, namespace: str | None) -> None:
        vars(self).update(_source=source, _prefix=f"{namespace}_" if namespace else "")
        self._changed()

    def _object(self) -> Any:
        if isinstance(self._source, str):
            vars(self)["_source"] = pkgutil.resolve_name(self._source)
        return self._source

    def _read(self, key: str) -> Any:
        source = self._object()
        return source.get(key) if isinstance(source, dict) else getattr(source, key, None)

    def check(self) -> None:
        source = self._object()
        for key in source if isinstance(source, dict) else dir(source):
            if key.startswith(self._prefix.upper() or _CELERYS):
                _check(key[len(self._prefix) :].lower(), self._read(key), key)

    def zone(self) -> Any:
        return self.timezone or self._read("TIME_ZONE") or "UTC"

    def route(self, task_name: str) -> Mapping[str, Any]:
        routes = self.task_routes or {}
        route: Any = routes.get(task_name) or next(_matching(routes, task_name), {})
        return {"queue": route} if isinstance(route, str) else route

    def porch_priority(self, priority: int) -> int:
        url = os.environ.get("CELERY_BROKER_URL") or self.broker_url or ""
        first = url if isinstance(url, str) else url[0]
        if first.startswith(("redis", "sentinel", "valkey")):
            return -priority
        if first.startswith(("amqp", "pyamqp", "librabbitmq")):
            return priority
        raise ImproperlyConfigured(
            "priority runs lowest first on Redis and highest first on AMQP, and broker_url names "
            "neither. Set it to 'redis://' or 'amqp://'. porch never connects to it."
        )


def _matching(routes: Mapping[Any, Any], name: str) -> Iterator[Any]:
    for pattern, route in routes.items():
        if fnmatchcase(name, pattern) if isinstance(pattern, str) else pattern.match(name):
            yield route


def _check(name: str, value: Any, spelling: str) -> None:
    if name == "task_routes" and value:
        if not isinstance(value, Mapping):
            raise ImproperlyConfigured(f"{spelling} must be a dict of task names or patterns.")
        for route in value.values():
            keys = () if isinstance(route, str) else route
            refusals.check_options("route option", keys, ("queue", "priority"))
    known = (*_DEFAULTS, "beat_schedule")
    if not (name in known or name.startswith(_PASSED_OVER) or (name, value) in _AS_IT_IS.items()):
        raise ImproperlyConfigured(f"{spelling}: {refusals.message('setting', name, known)}")
