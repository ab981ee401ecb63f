"""The private parts of Django's commands, migrations and autoreloader."""

import threading
from contextlib import suppress
from typing import Any

from django.core.management import get_commands
from django.utils import autoreload


def has_migrations(app_label: str) -> bool:
    """False where settings turn them off, as tests often do."""
    from django.db.migrations.loader import MigrationLoader  # noqa: PLC0415

    return MigrationLoader.migrations_module(app_label)[0] is not None


def lacks_migrations(connection: Any, app_label: str) -> bool:
    # Only commands ask, and web processes are spared the import.
    from django.db.migrations.executor import MigrationExecutor  # noqa: PLC0415

    executor = MigrationExecutor(connection)
    return bool(executor.migration_plan(executor.loader.graph.leaf_nodes(app_label)))


def take_command(name: str, *, from_app: str, for_app: str) -> None:
    """Settle a clash between two apps' commands, whatever their order in INSTALLED_APPS."""
    commands = get_commands()  # Django keeps this dict, and looks every command up in it.
    if commands.get(name) == from_app:
        commands[name] = for_app


def wait_for_code_change() -> None:
    """Watch the files that runserver would, from any thread."""
    autoreload.ensure_echo_on()  # The last process may have ended inside a debugger.
    with suppress(SystemExit):
        autoreload.get_reloader().run(threading.main_thread())
