"""A table on a PostgreSQL server."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from textmill.tasks.deliver.table import Table
from textmill.tasks.deliver.targets import Target
from textmill.tasks.remote.postgres import Transaction, transaction
from textmill.warehouse.queries import identifier, identifiers, literal
from textmill.warehouse.workspace import Workspace

_SENT_AS_THEY_ARE = {
    **{kind: kind.lower() for kind in ("BOOLEAN", "SMALLINT", "INTEGER", "BIGINT", "DATE")},
    **{"FLOAT": "real", "DOUBLE": "double precision", "BLOB": "bytea", "VARCHAR": "text"},
    **{"TIMESTAMP": "timestamp", "TIMESTAMP WITH TIME ZONE": "timestamptz"},
}
_SENT_AS_TEXT = {
    r".*\]|(MAP|STRUCT|UNION)\(.*|JSON": "jsonb",
    "U?TINYINT|USMALLINT": "integer",
    "UINTEGER": "bigint",
    r"UBIGINT|DECIMAL\(.*": "numeric",
    "TIMESTAMP_.*": "timestamp",
    "TIME": "time",
    "UUID": "uuid",
    ".*": "text",
}
_BATCH_ROWS = 32_768


def _conversion(kind: str, value: str) -> tuple[str, str]:
    """PostgreSQL's type, and DuckDB's SQL for what is sent. PostgreSQL's text cannot hold NUL."""

    def without_nul(text: str) -> str:
        return f"replace({text}, chr(0), chr(65533))"

    if kind in _SENT_AS_THEY_ARE:
        return _SENT_AS_THEY_ARE[kind], without_nul(value) if kind == "VARCHAR" else value
    if (item := re.sub(r"\[\d*\]$", "", kind)) in _SENT_AS_THEY_ARE:
        cleaned = f"[{without_nul('_item')} for _item in {value}]"
        return (
            f"{_SENT_AS_THEY_ARE[item]}[]",
            cleaned if item == "VARCHAR" else f"{value}::{item}[]",
        )
    stored = next(name for kinds, name in _SENT_AS_TEXT.items() if re.fullmatch(kinds, kind, re.S))
    if stored != "jsonb":
        return stored, without_nul(f"{value}::varchar")
    # A backslash that is itself escaped starts no escape.
    escaped = rf"replace(to_json({value})::varchar, '\\', '\u005c')"
    return stored, rf"replace({escaped}, '\u0000', '\ufffd')"


class _PostgresTable(Table):
    def __init__(self, workspace: Workspace, database: Transaction, table: str) -> None:
        self._workspace, self._database = workspace, database
        self.name = database.quoted(table)
        self._oid = f"to_regclass({literal(self.name)})"

    def execute(self, sql: str) -> int:
        return self._database.execute(sql)

    def comment(self) -> str | None:
        # Writers take turns, so that the comment stays true until the commit. Readers never wait.
        self.execute(f"select pg_advisory_xact_lock(hashtext({literal(self.name)}))")
        found = self._database.rows(
            f"select coalesce(obj_description(oid, 'pg_class'), '') from pg_class "
            f"where oid = {self._oid}"
        )
        return found[0][0] if found else None

    def column_names(self) -> list[str]:
        return list(self._database.stream(f"table {self.name} limit 0").read_all().column_names)

    def type_for(self, kind: str) -> str:
        return _conversion(kind, "")[0]

    def stage(self, name: str, rows: str) -> str:
        relation, sent, typed = self._workspace.connection.sql(rows), [], []
        for place, (column, kind) in enumerate(zip(relation.columns, relation.types, strict=True)):
            stored, value = _conversion(str(kind), identifier(column))
            sent.append(f"{value} as c{place}")
            typed.append(f"c{place}::{stored} as {identifier(column)}")
        self._database.stage(name, relation.project(", ".join(sent)).to_arrow_reader(_BATCH_ROWS))
        self.execute(f"analyze pg_temp.{name}")
        return f"(select {', '.join(typed)} from pg_temp.{name})"

    def set_key(self, key: list[str]) -> None:
        if key:
            self.execute(f"alter table {self.name} add primary key ({identifiers(key)})")
            return
        for (name,) in self._database.rows(
            "select conname::text from pg_constraint "
            f"where conrelid = {self._oid} and contype = 'p'"
        ):
            self.execute(f"alter table {self.name} drop constraint {identifier(name)}")


@contextmanager
def open_table(workspace: Workspace, target: Target) -> Iterator[Table]:
    with transaction(target.address, target.place) as database:
        yield _PostgresTable(workspace, database, str(target.table))
