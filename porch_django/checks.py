"""System checks. Only the one tagged `database` makes a query."""

from collections.abc import Iterator, Sequence
from typing import Any

from django.apps import apps
from django.core import checks
from django.core.exceptions import ImproperlyConfigured
from django.db import DEFAULT_DB_ALIAS, Error, connections, router

from porch_django import conf
from porch_django.cache.checks import check_per_process_use
from porch_django.db import dialects
from porch_django.db.mysql import MySQL
from porch_django.queue import middleware
from porch_django.support import internals, tenants
from porch_django.support.threads import in_thread

_SQLITE_OPTIONS = (
    '"transaction_mode": "IMMEDIATE", "timeout": 20, "init_command": "PRAGMA journal_mode=WAL"'
)
_JOB_TABLES = (
    *("Job", "Batch", "BatchCount", "Heartbeat", "KeptResult", "Step"),
    *("Limit", "Pause", "Resumption", "Rollup", "RunTotal", "Schedule"),
)
_SERVER_SECONDS = 5

checks.register(check_per_process_use, "porch", checks.Tags.caches)


@checks.register("porch")
def check_all(**kwargs: Any) -> list[checks.CheckMessage]:
    return [*_settings(), *_middleware(), *_routing(), *_tenants(), *_database()]


# With no other tag, so that only `migrate` and `check --database` run it.
@checks.register(checks.Tags.database)
def check_server(databases: Sequence[str] | None = None, **kwargs: Any) -> list[checks.Error]:
    alias = dialects.alias()
    if alias not in (databases or ()) or connections[alias].vendor != "mysql":
        return []
    answer = in_thread(lambda: list(MySQL(connections[alias]).server_errors()))
    try:
        return answer.result(_SERVER_SECONDS)
    except (Error, TimeoutError):
        return []  # A runner asks again when it connects.


@checks.register("porch", deploy=True)
def check_not_eager(**kwargs: Any) -> list[checks.Error]:
    message = "PORCH['EAGER'] is on, so jobs run in the request that enqueues them."
    hint = "Set it only in the settings of your tests."
    return [checks.Error(message, hint=hint, id="porch.E009")] if conf.read()[0].eager else []


def _settings() -> Iterator[checks.CheckMessage]:
    for problem in conf.read()[1]:
        yield checks.Error(problem.message, hint=problem.hint, id="porch.E001")


def _middleware() -> Iterator[checks.CheckMessage]:
    if not conf.read()[1]:
        try:
            middleware.hooks("run")
        except ImproperlyConfigured as error:
            yield checks.Error(str(error), id="porch.E001")


def _routing() -> Iterator[checks.CheckMessage]:
    alias = dialects.alias()
    strays = [n for n in _JOB_TABLES if router.db_for_write(apps.get_model("porch", n)) != alias]
    if strays:
        yield checks.Error(
            f"Routers send porch's Job to {alias!r}, but {', '.join(strays)} elsewhere.",
            hint='Route by `model._meta.app_label == "porch"`, so that the tables stay together.',
            id="porch.E002",
        )
    if alias != DEFAULT_DB_ALIAS:
        yield checks.Warning(
            f"Jobs are stored on the database {alias!r}. An enqueue, and a job with atomic=True, "
            "commit together only with writes on that database.",
            hint="Keep porch beside the data that its jobs are about, or silence this check.",
            id="porch.W001",
        )


def _tenants() -> Iterator[checks.CheckMessage]:
    if tenants.in_use() and (tenants.is_per_tenant("porch") or not tenants.is_shared("porch")):
        yield checks.Error(
            "With django-tenants, porch's tables must be in the public schema and in no other. "
            "No runner reads a tenant's copy.",
            hint='List "porch_django.apps.PorchConfig" in SHARED_APPS, and not in TENANT_APPS. '
            "Drop any wf_* tables from the tenants' schemas.",
            id="porch.E008",
        )


def _database() -> Iterator[checks.CheckMessage]:
    connection = connections[dialects.alias()]
    if connection.vendor not in dialects.BY_VENDOR:
        yield checks.Error(
            f"porch can't store jobs on {connection.vendor!r} (database {connection.alias!r}).",
            hint="Use SQLite, PostgreSQL, MySQL or MariaDB.",
            id="porch.E003",
        )
    elif connection.vendor == "mysql":
        yield from MySQL(connection).driver_errors()
    elif connection.vendor == "sqlite":
        yield from _sqlite(connection)


def _sqlite(connection: Any) -> Iterator[checks.CheckMessage]:
    driver = connection.Database
    if driver.sqlite_version_info < (3, 35):
        yield checks.Error(
            f"SQLite {driver.sqlite_version} is too old.",
            hint="Use 3.35 or later.",
            id="porch.E004",
        )
    options = connection.settings_dict["OPTIONS"]
    commands = "".join(str(options.get("init_command") or "").lower().split())
    in_memory = internals.is_in_memory(connection)
    if not in_memory and not (
        str(options.get("transaction_mode")).upper() in ("IMMEDIATE", "EXCLUSIVE")
        and ("timeout" in options or "busy_timeout" in commands)
        and "journal_mode=wal" in commands
    ):
        yield checks.Warning(
            'With these SQLite settings, requests may see "database is locked" while jobs run.',
            hint=f"Add to DATABASES[{connection.alias!r}]['OPTIONS']: {_SQLITE_OPTIONS}",
            id="porch.W002",
        )
