"""A table in the user's own DuckDB file."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import duckdb

from textmill.errors import PassingError, UserError
from textmill.tasks.deliver.table import Table
from textmill.tasks.deliver.targets import Target
from textmill.warehouse.queries import identifier, literal, query
from textmill.warehouse.workspace import Workspace

_IN_USE = ("Could not set lock", "Unique file handle conflict")


class _DuckDbTable(Table):
    def __init__(self, workspace: Workspace, table: str) -> None:
        schema, _, self._table = table.rpartition(".")
        self._workspace, self._schema = workspace, schema or "main"
        self.name = f"_target.{identifier(self._schema)}.{identifier(self._table)}"

    def execute(self, sql: str) -> int:
        counts = self._workspace.rows(sql)
        return int(counts[0][0]) if counts else 0

    def comment(self) -> str | None:
        names = {"schema": literal(self._schema), "table": literal(self._table)}
        found = self._workspace.rows(query("deliver/duckdb_comment", **names))
        if not found:
            self.execute(f"create schema if not exists _target.{identifier(self._schema)}")
        return found[0][0] if found else None

    def column_names(self) -> list[str]:
        return self._workspace.connection.sql(f"from {self.name}").columns

    def stage(self, name: str, rows: str) -> str:
        return f"({rows})"


@contextmanager
def open_table(workspace: Workspace, target: Target) -> Iterator[Table]:
    connection, path = workspace.connection, Path(target.address)
    # A new file opens in every DuckDB from 1.0 on. One that is there keeps its format.
    options = "type duckdb" + ("" if path.exists() else ", storage_version 'v1.0.0'")
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        connection.execute(f"attach {literal(path)} as _target ({options}); begin")
        yield _DuckDbTable(workspace, str(target.table))
        connection.execute("commit")
    except duckdb.Error as error:
        if any(each in str(error) for each in _IN_USE):
            raise PassingError(f"{path} is open in another program. Close it there.") from None
        raise UserError(f"Cannot write {target}: {error}") from None
    finally:
        with suppress(duckdb.TransactionException):
            connection.execute("rollback")
        connection.execute("detach database if exists _target")
