"""Telling whether flags have changed, by whatever means, without fetching them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from porch_django.db.base import Dialect


class _Versions(NamedTuple):
    row: str  # Differs between rows, and after any change to one.
    table: str  # An aggregate of the rows' `version`.


_VERSIONS = {
    # Each write makes a new tuple, so no column has to be read.
    "postgresql": _Versions("hashtextextended(xmin::text || ctid::text, id)", "SUM(version)"),
    # CRC32 is quick on long lists, but sums of it can cancel out. SHA2 mixes it first.
    "mysql": _Versions(
        "CAST(CONV(LEFT(SHA2(CONCAT_WS(',', name, `on`, QUOTE(percent), QUOTE(CRC32(actors)), "
        "QUOTE(CRC32(segments))), 256), 15), 16, 10) AS SIGNED)",
        "SUM(version)",
    ),
    # MD5 is a Python function that Django registers, so it is called as seldom as can be.
    "sqlite": _Versions(
        """quote(name) || "on" || ',' || quote(percent) || quote(segments) || """
        "CASE WHEN actors IS NULL THEN '' ELSE MD5(CAST(actors AS TEXT)) END",
        "MD5(group_concat(version))",
    ),
}


class FlagRow(NamedTuple):
    table_version: Any
    version: Any
    name: str
    on: int
    percent: Any
    segments: Any
    actors: Any


def table_version(db: Dialect) -> Any:
    """None for an empty table."""
    versions = _VERSIONS[db.connection.vendor]
    each = f"SELECT {versions.row} AS version FROM wf_flags"
    return db.rows(f"SELECT {versions.table} FROM ({each}) AS versions")[0][0]


def rows(db: Dialect, known: Sequence[Any]) -> list[FlagRow]:
    """Every flag, as of one moment. Those whose version is `known` come without their actors."""
    versions = _VERSIONS[db.connection.vendor]
    marks = ", ".join(["%s"] * len(known)) or "NULL"
    found = db.rows(
        f"WITH versions AS (SELECT id, {versions.row} AS version FROM wf_flags) "
        f"SELECT (SELECT {versions.table} FROM versions), version, name, "
        f"{db.connection.ops.quote_name('on')}, percent, segments, "
        f"CASE WHEN version IN ({marks}) THEN NULL ELSE actors END "
        "FROM versions JOIN wf_flags ON wf_flags.id = versions.id",
        known,
    )
    return [FlagRow(*row) for row in found]
