"""`app.conf`: the few settings that mean something here, and a check of the others."""

import os
import pkgutil
import re
from collections import UserDict
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

from django.core.exceptions import ImproperlyConfigured

from porch_django.celery import refusals, schedules
from porch_django.queue.definitions import registry

# Each with its name before Celery 4, which Celery still reads, and its default.
_READ = {
    "beat_schedule": ("CELERYBEAT_SCHEDULE", None),
    "broker_url": ("BROKER_URL", None),
    "task_always_eager": ("CELERY_ALWAYS_EAGER", False),
    "task_default_queue": ("CELERY_DEFAULT_QUEUE", "celery"),
    "task_eager_propagates": ("CELERY_EAGER_PROPAGATES_EXCEPTIONS", False),
    "task_routes": ("CELERY_ROUTES", None),
    "timezone": ("CELERY_TIMEZONE", None),
}
# Those that could change what tasks do. The rest are about the broker, the result store and the
# workers, or are the project's own.
_OF_TASKS = re.compile(
    r"enable_utc$|imports$|include$|beat_(?!max_loop|.*remote|schedule_filename|sync_every)"
    r"|task_(?!acks_late|compression|create_missing|default_(delivery|exchange|queue_|routing)"
    r"|log_|protocol|publish_|queue|re(ject|try)_on_worker_lost|remote_|repr_|result_|send_sent)"
)
# Values that ask for what porch does anyway. For any other setting, that is an empty one.
_AS_IT_IS = {"task_serializer": "json", "enable_utc": True, "task_acks_on_failure_or_timeout": True}


class Settings:
    """Read at each use, so that `override_settings` is followed."""

    def __init__(self) -> None:
        vars(self).update(_changes={}, _source={}, _prefix="", _entries={})

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name.isupper() and self._name_of(name) in _READ:
            name = self._name_of(name)
        found = self._changes[name] if name in self._changes else self._read(name)
        if name == "beat_schedule":
            return _Entries(self, self._entries if found is None else found)
        if found is None and name not in _READ and _OF_TASKS.match(name):
            raise AttributeError(refusals.message("setting", name))
        return _READ[name][1] if found is None and name in _READ else found

    def __setattr__(self, name: str, value: Any) -> None:
        self.update({name: value})

    def __delattr__(self, name: str) -> None:  # As `mock.patch.object` does when it ends.
        del self._changes[self._name_of(name)]

    __getitem__, __setitem__ = __getattr__, __setattr__

    def get(self, name: str, default: Any = None) -> Any:
        found = getattr(self, name, None)
        return default if found is None else found

    def update(self, settings: Mapping[str, Any] | None = None, /, **more: Any) -> None:
        given = {**(settings or {}), **more}
        self._check(given)
        self._changes.update({self._name_of(key): value for key, value in given.items()})
        registry.after_discovery(self._declare)

    def read_from(self, source: object, namespace: str | None) -> None:
        vars(self).update(_source=source, _prefix=f"{namespace}_".upper() if namespace else "")
        registry.after_discovery(lambda: self._check(self._all()))
        registry.after_discovery(self._declare)

    def _object(self) -> Any:
        if isinstance(self._source, str):
            vars(self)["_source"] = pkgutil.resolve_name(self._source)
        return self._source

    def _read(self, name: str) -> Any:
        source = self._object()
        spelled = self._prefix + name.upper() if self._prefix else name
        for key in (spelled, _READ[name][0] if name in _READ else name):
            found = source.get(key) if isinstance(source, dict) else getattr(source, key, None)
            if found is not None:
                return found
        return None

    def _all(self) -> Mapping[str, Any]:
        if isinstance(source := self._object(), dict):
            return source
        keys = [key for key in dir(source) if _OF_TASKS.match(self._name_of(key))]
        return {key: getattr(source, key) for key in keys}

    def _name_of(self, key: str) -> str:
        """A setting's name of today, from any way that Celery lets it be spelled."""
        for name, (old, _) in _READ.items():
            if key == old:
                return name
        if self._prefix and key.startswith(self._prefix):
            key = f"CELERY_{key.removeprefix(self._prefix)}"
        if not (match := re.fullmatch(r"CELERY(BEAT_|D_|_)(.+)", key)):
            return "enable_utc" if key == "ENABLE_UTC" else key
        name = match[2].lower()
        if match[1] == "BEAT_":
            return f"beat_{name}"
        return f"task_{name}" if f"task_{name}" in refusals.ADVICE else name

    def _check(self, given: Mapping[str, Any]) -> None:
        faults = {key: _fault(self._name_of(key), value) for key, value in given.items()}
        if text := "\n".join(f"{key}: {fault}" for key, fault in faults.items() if fault):
            raise ImproperlyConfigured(text)

    def _declare(self) -> None:
        for name in self.beat_schedule:
            schedules.declare_entry(self, name)

    def zone(self) -> Any:
        return self.timezone or self._read("TIME_ZONE") or "UTC"

    def route(self, task: str) -> Mapping[str, Any]:
        routes = self.task_routes or {}
        matching = (
            route
            for pattern, route in routes.items()
            if (fnmatchcase(task, pattern) if isinstance(pattern, str) else pattern.match(task))
        )
        route: Any = routes.get(task) or next(matching, {})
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


class _Entries(UserDict[str, Any]):
    """`beat_schedule`, which an app's `ready()` may add to after porch has read it."""

    def __init__(self, conf: Settings, entries: dict[str, Any]) -> None:
        self._conf, self.data = conf, entries

    def __setitem__(self, name: str, entry: Any) -> None:
        self.data[name] = entry
        registry.after_discovery(lambda: schedules.declare_entry(self._conf, name))


def _fault(name: str, value: Any) -> str | None:
    if name == "task_routes" and value:
        if not isinstance(value, Mapping):
            return "It must be a dict of task names or patterns."
        keys = {key for route in value.values() if not isinstance(route, str) for key in route}
        if unknown := keys - {"queue", "priority"}:
            return refusals.message("route option", min(unknown), ("queue", "priority"))
    is_idle = value in (None, _AS_IT_IS[name]) if name in _AS_IT_IS else not value
    if name in _READ or is_idle or not _OF_TASKS.match(name):
        return None
    return refusals.message("setting", name, _READ)
