"""DuckDB connections that download nothing."""

from collections.abc import Mapping
from pathlib import Path

import duckdb

from textmill.warehouse.queries import identifier

Connection = duckdb.DuckDBPyConnection


def connect(path: Path | str = ":memory:", **settings: str) -> Connection:
    connection = duckdb.connect(path, config={"autoinstall_known_extensions": "false", **settings})
    connection.execute("set enable_progress_bar = false; set python_enable_replacements = false")
    return connection


def create_views(connection: Connection, schema: str, views: Mapping[str, str]) -> None:
    connection.execute(f"create schema if not exists {identifier(schema)}")
    for name, definition in views.items():
        connection.execute(f"create view {identifier(schema)}.{identifier(name)} as {definition}")
