"""What porch knows of django-tenants, which keeps the active tenant on each thread's connection."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, ParamSpec, TypeVar

from django.apps import apps
from django.conf import settings
from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import BooleanField, F, Func

from porch_django.support.threads import in_event_loop

P = ParamSpec("P")
T = TypeVar("T")

Tenant = Any  # A row of TENANT_MODEL, django-tenants' stand-in for one, or None for public.

_latest: ContextVar[Tenant] = ContextVar("porch_tenant", default=None)


def _alias() -> str:
    return getattr(settings, "TENANT_DB_ALIAS", DEFAULT_DB_ALIAS)


def _connection() -> Any:
    return connections[_alias()]


@functools.cache
def in_use() -> bool:
    return apps.is_installed("django_tenants") and hasattr(_connection(), "set_tenant")


def watch() -> None:
    """Keep the tenant in a context variable too, which asgiref carries into an event loop.

    The loop has a connection object of its own, which says "public" in any tenant's request.
    django-tenants sends no signal, and its one hook is a setting that belongs to the project.
    """
    backend = type(_connection())
    set_tenant = backend.set_tenant

    @functools.wraps(set_tenant)
    def set_and_note(self: Any, tenant: Tenant, *args: Any, **kwargs: Any) -> None:
        being_built = self.tenant is None
        set_tenant(self, tenant, *args, **kwargs)
        if self.alias == _alias() and not (being_built or in_event_loop()):
            _latest.set(tenant)

    backend.set_tenant = set_and_note


def current() -> Tenant:
    """The tenant that the caller's queries go to, from sync or async code."""
    if not in_use():
        return None
    return _latest.get() if in_event_loop() else _connection().tenant


def public_schema() -> str:
    return getattr(settings, "PUBLIC_SCHEMA_NAME", "public")


def current_schema() -> str:
    tenant = current()
    return public_schema() if tenant is None else str(tenant.schema_name)


def activate(tenant: Tenant) -> None:
    """For this thread. It makes no query."""
    if not in_use():
        return
    if tenant is None:
        _connection().set_schema_to_public()
    else:
        _connection().set_tenant(tenant)


@contextmanager
def restored() -> Iterator[None]:
    before = current()
    try:
        yield
    finally:
        activate(before)


def carry(function: Callable[P, T]) -> Callable[P, T]:
    """Have it run in the caller's tenant, on a thread whose connection nobody else will use."""
    tenant = current()

    def call(*args: P.args, **kwargs: P.kwargs) -> T:
        activate(tenant)
        return function(*args, **kwargs)

    return call


def find(schema: str) -> Tenant:
    """None unless it has both its row and its schema. PostgreSQL passes over a missing schema
    in the search path, and would use the public tables."""
    has_schema = Func(
        F("schema_name"),
        template="to_regnamespace(quote_ident(%(expressions)s)) IS NOT NULL",
        output_field=BooleanField(),
    )
    rows = apps.get_model(getattr(settings, "TENANT_MODEL", ""))._base_manager.using(_alias())
    return rows.filter(has_schema, schema_name=schema).first()


def is_shared(app_label: str) -> bool:
    """Whether the public schema has this app's tables."""
    return _is_listed(app_label, _apps_by_type().get(public_schema(), ()))


def is_per_tenant(app_label: str) -> bool:
    """Whether tenants have tables of their own for this app."""
    lists = (names for kind, names in _apps_by_type().items() if kind != public_schema())
    return any(_is_listed(app_label, names) for names in lists)


def _apps_by_type() -> dict[str, Any]:
    if getattr(settings, "HAS_MULTI_TYPE_TENANTS", False):
        return {kind: its["APPS"] for kind, its in getattr(settings, "TENANT_TYPES", {}).items()}
    return {
        public_schema(): getattr(settings, "SHARED_APPS", ()),
        "": getattr(settings, "TENANT_APPS", ()),
    }


def _is_listed(app_label: str, names: Any) -> bool:
    """By its name or its config's, as django-tenants' router has it."""
    config = apps.app_configs.get(app_label)
    path = f"{type(config).__module__}.{type(config).__name__}"
    return config is not None and (config.name in names or path in names)
