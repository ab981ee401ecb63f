"""The classes in `JOB_MIDDLEWARE`, and the `meta` that they store beside a job's payload."""

import functools
import inspect
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import ExitStack, contextmanager
from typing import Any

from django.core.exceptions import ImproperlyConfigured
from django.core.signals import setting_changed
from django.dispatch import receiver
from django.utils.module_loading import import_string

from porch_django import conf
from porch_django.queue.codec import payloads
from porch_django.support import tenants
from porch_django.support.threads import in_thread

MAX_META_BYTES = 8 * 1024
# Keys of `meta` that start with this tie a job to the one call that enqueued it.
_TRACE_PREFIX = "trace"


class _TenantScope:
    """Under django-tenants, the scope is the schema. It goes last, to have the last word."""

    def enqueue(self, kind: str, meta: dict[str, Any]) -> None:
        schema = tenants.current_schema()
        if meta.get("scope") not in (None, schema):
            raise ImproperlyConfigured(
                f"A job middleware set meta['scope'] to {meta['scope']!r}. With django-tenants "
                f"the scope is the schema, here {schema!r}. Have it use another key."
            )
        if schema != tenants.public_schema():
            meta["scope"] = schema


@functools.cache
def instances() -> tuple[object, ...]:
    listed = tuple(map(_build, conf.get().job_middleware))
    return (*listed, _TenantScope()) if tenants.in_use() else listed


def _build(path: str) -> object:
    try:
        instance: object = import_string(path)()
    except Exception as error:
        raise ImproperlyConfigured(
            f"PORCH['JOB_MIDDLEWARE'] names {path!r}, which can't be built: {error!r}. "
            "Name a class that takes no arguments."
        ) from error
    if not (hasattr(instance, "enqueue") or hasattr(instance, "run")):
        raise ImproperlyConfigured(f"The job middleware {path} needs `enqueue`, `run` or both.")
    for name in ("enqueue", "run"):
        method = inspect.unwrap(getattr(instance, name, print))
        if inspect.iscoroutinefunction(method) or inspect.isasyncgenfunction(method):
            raise ImproperlyConfigured(
                f"{path}.{name} is async, so it would never run. Make it sync: it serves async "
                "callers and handlers too."
            )
    if inspect.isgeneratorfunction(getattr(instance, "run", None)):
        raise ImproperlyConfigured(f"{path}.run needs the decorator @contextlib.contextmanager.")
    return instance


@functools.cache
def hooks(name: str) -> tuple[Callable[..., Any], ...]:
    """The methods of this name, in the order that their classes are listed."""
    return tuple(getattr(one, name) for one in instances() if hasattr(one, name))


@receiver(setting_changed)
def _forget(*, setting: str, **kwargs: object) -> None:
    if setting == "PORCH":
        instances.cache_clear()
        hooks.cache_clear()


@contextmanager
def untraced() -> Iterator[None]:
    """Around the runner's own work, so that a tracer's middleware can keep it from making spans."""
    with ExitStack() as stack:
        for hook in hooks("untraced"):
            stack.enter_context(hook())
        yield


def flush(seconds: float) -> None:
    """Before an exit that skips `atexit`, so that tracers send what they hold. Not a moment longer,
    whatever a hook does, since the process's jobs are about to start elsewhere."""
    wait([in_thread(functools.partial(hook, seconds)) for hook in hooks("flush")], seconds)


def new_meta(kind: str) -> str | None:
    """Ask the middleware what to store with a job. Call it on the caller's sync thread."""
    meta: dict[str, Any] = {}
    for enqueue in hooks("enqueue"):
        enqueue(kind, meta)
    if not meta:
        return None
    text = payloads.encode_value(meta, subject="The job's meta")
    if len(text) > MAX_META_BYTES:
        raise ValueError(
            f"The meta of {kind} takes {len(text):,} bytes, and the limit is {MAX_META_BYTES:,}. "
            "Have its middleware store an id in place of the data."
        )
    return text


def read_meta(stored: str | bytes | None) -> dict[str, Any]:
    return payloads.decode(stored) if stored else {}


def without_trace(stored: str | None) -> str | None:
    """For a schedule, each of whose ticks starts a trace of its own."""
    meta = {k: v for k, v in read_meta(stored).items() if not k.startswith(_TRACE_PREFIX)}
    return payloads.encode_value(meta, subject="The job's meta") if meta else None


def scope_of(stored_meta: str | bytes | None) -> str:
    """The tenant, as text, so that 7 and "7" are one. Empty if there is none."""
    scope = read_meta(stored_meta).get("scope")
    return "" if scope is None else str(scope)
