"""Throw-away databases, on the server that a URL names."""

import secrets
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import dj_database_url

_VENDORS = {
    "sqlite": "sqlite",
    "postgres": "postgresql",
    "postgresql": "postgresql",
    "mysql": "mysql",
}
_SQLITE_OPTIONS = {
    "transaction_mode": "IMMEDIATE",
    "timeout": 20,
    "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL",
}


def vendor(url: str) -> str:
    scheme, separator, _ = url.partition("://")
    if not separator or scheme.lower() not in _VENDORS:
        raise ValueError("A database URL starts with sqlite://, postgres:// or mysql://.")
    return _VENDORS[scheme.lower()]


@contextmanager
def throwaway(url: str) -> Iterator[str]:
    """The URL of a new, empty database, which is dropped afterwards.

    `sqlite://` puts its file in the temporary folder, and `sqlite:///some/folder` in that one.
    """
    parts = urlsplit(url)
    if vendor(url) == "sqlite":
        with tempfile.TemporaryDirectory(prefix="porch-bench-", dir=parts.path or None) as folder:
            yield f"sqlite:///{Path(folder, 'bench.sqlite3').resolve()}"
        return
    name = f"porch_bench_{secrets.token_hex(6)}"
    force = " WITH (FORCE)" if vendor(url) == "postgresql" else ""
    _ask(url, f"CREATE DATABASE {name}")
    try:
        yield parts._replace(path=f"/{name}").geturl()
    finally:
        _ask(url, f"DROP DATABASE {name}{force}")


def settings_for(url: str) -> dict[str, Any]:
    """An entry for `DATABASES`, from a URL that `throwaway` gave."""
    database: dict[str, Any] = dict(dj_database_url.parse(url, conn_max_age=None))
    if vendor(url) == "sqlite":
        database["OPTIONS"] = dict(_SQLITE_OPTIONS)
    return database


def describe(url: str) -> tuple[str, str]:
    """The product's name, and its version with the settings that decide durability."""
    if vendor(url) == "sqlite":
        return "SQLite", f"{sqlite3.sqlite_version}, WAL, synchronous=FULL"
    if vendor(url) == "postgresql":
        names = ("server_version", "fsync", "synchronous_commit")
        version, fsync, commit = (_ask(url, f"SHOW {name}")[0] for name in names)
        return "PostgreSQL", f"{version.split()[0]}, fsync={fsync}, synchronous_commit={commit}"
    version, flush = _ask(url, "SELECT VERSION(), @@innodb_flush_log_at_trx_commit")
    name = "MariaDB" if "MariaDB" in version else "MySQL"
    return name, f"{version.split('-')[0]}, innodb_flush_log_at_trx_commit={flush}"


def _ask(url: str, sql: str) -> Any:
    with closing(_connect(url)) as connection, connection.cursor() as cursor:
        cursor.execute(sql)
        return cursor.fetchone() if cursor.description else None


def _connect(url: str) -> Any:
    # Imported by name, so that only the driver in use has to be installed.
    if vendor(url) == "postgresql":
        return import_module("psycopg").connect(url, autocommit=True)
    parts = urlsplit(url)
    return import_module("MySQLdb").connect(
        host=parts.hostname or "localhost",
        port=parts.port or 3306,
        user=unquote(parts.username or ""),
        password=unquote(parts.password or ""),
    )
