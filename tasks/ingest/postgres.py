"""A PostgreSQL table or query, as one remote file in Arrow's format."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from textmill.credentials import public
from textmill.errors import UserError, did_you_mean
from textmill.fingerprint import fingerprint
from textmill.tasks.context import Context
from textmill.tasks.ingest.remote import Remote
from textmill.tasks.ingest.sampling import records_to_read
from textmill.tasks.remote.postgres import Transaction, transaction
from textmill.warehouse.queries import identifier, literal, query

FILE_NAME = "postgresql"
WINDOW_ROWS = 10_000
"""With a cursor, the latest rows are read again, since a slow commit may land among them."""
_PLAIN_TYPES = (
    *(pa.bool_(), pa.int16(), pa.int32(), pa.int64(), pa.float32(), pa.float64()),
    *(pa.string(), pa.binary(), pa.date32(), pa.timestamp("us"), pa.timestamp("us", "UTC")),
)
_TYPE_NAME = b"ADBC:postgresql:typname"


class _Rows:
    """What the source's options select."""

    def __init__(self, context: Context, source: str, database: Transaction) -> None:
        self._source, self._database = source, database
        self._options = options = context.spec.sources[source]
        if not options.table and not options.query:
            raise UserError(f"The source {source!r} needs a `table` or a `query`.")
        selected = (options.query or f"table {database.quoted(str(options.table))}").strip()
        self._all = f"({selected.rstrip(';')}\n) _rows"
        self._schema = database.stream(f"select * from {self._all} limit 0").read_all().schema
        if len(set(names := self._schema.names)) < len(names):
            raise UserError(f"The query of the source {source!r} has two columns of one name.")

    def _column(self, name: str) -> str:
        names = self._schema.names
        if found := [each for each in names if each.casefold() == name.casefold()]:
            return f"_rows.{identifier(found[0])}"
        raise UserError(
            f"The source {self._source!r} has no column {name!r}, only {', '.join(names)}."
            f"{did_you_mean(name, names)}"
        )

    def _since(self, start: str | None) -> str:
        if start is None or not self._options.cursor:
            return self._all
        cursor = self._column(self._options.cursor)
        return f"{self._all} where {cursor} >= {literal(start)} or {cursor} is null"

    def window_start(self) -> str | None:
        if not self._options.cursor:
            return None
        cursor = self._column(self._options.cursor)
        found = self._database.rows(
            f"select {cursor}::text from {self._all} where {cursor} is not null "
            f"order by {cursor} desc offset {WINDOW_ROWS - 1} limit 1"
        )
        return found[0][0] if found else None

    def checksum(self, start: str | None) -> tuple[str, int]:
        """Of the rows from `start` on, with their size. The server reads them, and sends none."""
        ((*figures, size),) = self._database.rows(
            query("ingest/postgres_checksum", rows=self._since(start))
        )
        return fingerprint(self._all, str(self._schema), figures), size

    def stream(self, start: str | None, limit: int | None) -> pa.RecordBatchReader:
        rows = self._since(start)
        columns = ", ".join(
            f"{self._value(each, rows)} as {identifier(each.name)}" for each in self._schema
        )
        # Rows that did not change then keep their `_row`.
        if key := ", ".join(map(self._column, self._options.key)):
            rows += f" order by {key}"
        return self._database.stream(f"select {columns} from {rows} limit {literal(limit)}")

    def _value(self, field: pa.Field, rows: str) -> str:
        """What Parquet has no type for is read as PostgreSQL writes it."""
        column, kind = f"_rows.{identifier(field.name)}", field.type
        if (field.metadata or {}).get(_TYPE_NAME) == b"numeric":
            ((name,),) = self._database.rows(query("ingest/numeric_type", column=column, rows=rows))
            return f"{column}::{name}"
        if pa.types.is_temporal(kind):
            return (
                f"case when isfinite({column}) then {column} end"
                if _is_plain(field)
                else (f"{column}::text")
            )
        if pa.types.is_list(kind):
            return column if _is_plain(kind.value_field) else f"{column}::text[]"
        return column if _is_plain(field) else f"{column}::text"


def _is_plain(field: pa.Field) -> bool:
    return field.type in _PLAIN_TYPES and _TYPE_NAME not in (field.metadata or {})


def list_table(context: Context, source: str, url: str, since: str | None) -> Remote:
    name = public(url, context.spec.sources[source].path)
    limit = records_to_read(context.limit) if context.limit else None

    @contextmanager
    def opened() -> Iterator[_Rows]:
        with transaction(url, name, read_only=True) as database:
            yield _Rows(context, source, database)

    def download(target: Path) -> None:
        with opened() as rows:
            batches, options = rows.stream(since, limit), pa.ipc.IpcWriteOptions(compression="lz4")
            with pa.ipc.new_stream(target, batches.schema, options=options) as writer:
                for batch in batches:
                    writer.write(batch)

    with opened() as rows:
        cursor = rows.window_start()
        checksum, size = ("trial", 0) if limit else rows.checksum(cursor)
    return Remote(FILE_NAME, fingerprint(name, checksum), size, download, "arrow", since, cursor)
