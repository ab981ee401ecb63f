"""The cache's table, by vendor. A migration runs these statements, so they never change."""

CREATE = {
    "postgresql": [
        # Unlogged: a write waits for no disk, and a crash of the server empties the table.
        """CREATE UNLOGGED TABLE IF NOT EXISTS wf_cache (
            location bigint NOT NULL,
            place bigint NOT NULL,
            expires bigint NOT NULL,
            number bigint NOT NULL,
            weight double precision,
            size integer NOT NULL,
            kind smallint NOT NULL,
            digest bytea PRIMARY KEY,
            data bytea NOT NULL
        )""",
        "CREATE INDEX IF NOT EXISTS wf_cache_order ON wf_cache (location, place)",
        "CREATE INDEX IF NOT EXISTS wf_cache_sample ON wf_cache (location, place) WHERE weight > 0",
    ],
    "mysql": [
        """CREATE TABLE IF NOT EXISTS wf_cache (
            digest binary(16) PRIMARY KEY,
            location bigint NOT NULL,
            place bigint NOT NULL,
            expires bigint NOT NULL,
            number bigint NOT NULL,
            weight double,
            size integer NOT NULL,
            kind smallint NOT NULL,
            data longblob NOT NULL,
            INDEX wf_cache_order (location, place),
            INDEX wf_cache_sample (location, weight, place, size)
        ) ENGINE = InnoDB"""
    ],
    # This one stays empty. It tells the cache to keep a file of its own beside the database.
    "sqlite": ["CREATE TABLE IF NOT EXISTS wf_cache (digest blob PRIMARY KEY)"],
}
