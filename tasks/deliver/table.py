"""Brings a database table in line with the predictions, by key and in one transaction.

The table's comment says who keeps it and what it holds. It commits with the rows, and goes when the
table goes, so a restored, replaced or foreign table is never taken for the one that was delivered.
"""

from abc import ABC, abstractmethod

from pydantic import BaseModel, ValidationError

from textmill.errors import UserError
from textmill.tasks.deliver.shipment import Shipment, not_ours
from textmill.tasks.deliver.targets import Target
from textmill.warehouse.manifest import Delivery
from textmill.warehouse.queries import identifier, identifiers, literal, query


class _Mark(BaseModel):
    kept_by: str
    state: str
    key: list[str]
    columns: dict[str, str]
    """Ours, with their types. Any other is the user's, and is left alone."""


class Table(ABC):
    """In an open transaction."""

    name: str
    """Quoted."""

    @abstractmethod
    def execute(self, sql: str) -> int:
        """The number of rows that it changed."""

    @abstractmethod
    def comment(self) -> str | None:
        """None if nothing has this name."""

    @abstractmethod
    def column_names(self) -> list[str]: ...

    @abstractmethod
    def stage(self, name: str, rows: str) -> str:
        """From a query of the warehouse to SQL that reads its rows in this database."""

    def type_for(self, kind: str) -> str:
        """Of a column that has this type in DuckDB."""
        return kind

    def set_key(self, key: list[str]) -> None:  # noqa: B027 (DuckDB joins without an index)
        """With no columns, the table has no key any more."""


def deliver_table(
    table: Table, target: Target, shipment: Shipment, earlier: Delivery | None
) -> tuple[int, int]:
    """The numbers of rows written and deleted."""
    found, name = _mark_of(table, target, shipment.owner), table.name
    if found and earlier and found.state == shipment.state:
        return 0, 0
    columns = {column: table.type_for(kind) for column, kind in shipment.types.items()}
    mark = _Mark(kept_by=shipment.owner, state=shipment.state, key=shipment.key, columns=columns)
    rows, gone = shipment.rows(shipment.parts), None
    has_key = bool(found and found.key == mark.key)
    if found and has_key and earlier and (found.state, found.columns) == (earlier.state, columns):
        rows, gone = shipment.changes_since(earlier)
    shipment.require_keys(rows)
    if not found:
        listed = ", ".join(f"{identifier(column)} {kind}" for column, kind in columns.items())
        table.execute(f"create table {name} ({listed})")
    else:
        if not has_key:
            _require_only_ours(table, target, found)
            table.set_key([])
        _change_columns(table, found, mark)
    table.execute(f"comment on table {name} is {literal(mark.model_dump_json())}")
    if not has_key:
        deleted = table.execute(f"delete from {name}")
        listed = identifiers(columns)
        written = table.execute(
            f"insert into {name} ({listed}) select {listed} from {table.stage('_sent', rows)} _new"
        )
        table.set_key(shipment.key)
        return written, deleted
    return _upsert(table, mark, rows, gone)


def _mark_of(table: Table, target: Target, owner: str) -> _Mark | None:
    if (comment := table.comment()) is None:
        return None
    try:
        mark = _Mark.model_validate_json(comment)
    except ValidationError:
        raise not_ours(f"The table {target}", None) from None
    if mark.kept_by != owner:
        raise not_ours(f"The table {target}", mark.kept_by)
    return mark


def _require_only_ours(table: Table, target: Target, found: _Mark) -> None:
    # PostgreSQL shortens long names.
    if theirs := [
        n
        for n in table.column_names()
        if not any(c == n or (len(n.encode()) > 59 and c.startswith(n)) for c in found.columns)
    ]:
        raise UserError(
            f"A new score.key would empty the table {target}, with your column {theirs[0]!r}. "
            "Name another table, or drop that column."
        )


def _change_columns(table: Table, found: _Mark, mark: _Mark) -> None:
    """The table itself stays, with its grants, and so do its rows."""
    old, new, alter = found.columns, mark.columns, f"alter table {table.name}"
    for name in (each for each in old | new if old.get(each) != new.get(each)):
        column = identifier(name)
        if name in mark.key and found.key == mark.key:
            table.execute(f"{alter} alter {column} type {new[name]} using {column}::{new[name]}")
            continue
        if name in old:
            table.execute(f"{alter} drop column if exists {column}")
        if name in new:
            table.execute(f"{alter} add column {column} {new[name]}")


def _upsert(table: Table, mark: _Mark, rows: str, gone: str | None) -> tuple[int, int]:
    """With no keys that are `gone`, `rows` are all that there are."""
    others = [identifier(name) for name in mark.columns if name not in mark.key]
    parts = {
        "table": table.name,
        "rows": table.stage("_sent", rows),
        "columns": identifiers(mark.columns),
        "same_key": " and ".join(f"_old.{n} = _new.{n}" for n in map(identifier, mark.key)),
        "assignments": ", ".join(f"{name} = _new.{name}" for name in others),
        "differs": " or ".join(f"_old.{name} is distinct from _new.{name}" for name in others),
        "presence": "not exists",
    }
    deleting = parts | {"rows": table.stage("_gone", gone), "presence": "exists"} if gone else parts
    deleted = table.execute(query("deliver/delete", **deleting))
    written = sum(table.execute(query(f"deliver/{each}", **parts)) for each in ("update", "insert"))
    return written, deleted
