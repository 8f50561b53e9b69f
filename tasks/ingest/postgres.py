"""A PostgreSQL table or query, as one remote file in Arrow's format."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from textmill.credentials import public
from textmill.errors import UserError, did_you_mean
from textmill.fingerprint import fingerprint
from textmill.tasks.context import Context
from textmill.tasks.ingest.remote import TABLE, Remote
from textmill.tasks.ingest.sampling import records_to_read
from textmill.tasks.remote.postgres import Transaction, transaction
from textmill.warehouse.manifest import Cursor
from textmill.warehouse.queries import identifier, literal, query

WINDOW_ROWS = 10_000
"""With a cursor, the latest rows are read again, since a slow commit may land among them."""
_PLAIN_TYPES = {"boolean", "smallint", "integer", "bigint", "real", "double precision", "bytea"}
_TIMES = {"date", "timestamp without time zone", "timestamp with time zone"}


class _Rows:
    """What the source's options select."""

    def __init__(self, context: Context, source: str, database: Transaction) -> None:
        self._source, self._database = source, database
        self._options = options = context.spec.sources[source]
        if not options.table and not options.query:
            raise UserError(f"The source {source!r} needs a `table` or a `query`.")
        selected = (options.query or f"table {database.quoted(str(options.table))}").strip()
        self._all = f"({selected.rstrip(';')}\n) _rows"
        names = database.stream(f"select * from {self._all} limit 0").read_all().column_names
        if len(set(names)) < len(names):
            raise UserError(f"The query of the source {source!r} has two columns of one name.")
        types = ", ".join(f"pg_typeof(coalesce({identifier(each)}, null))::text" for each in names)
        (found,) = database.rows(query("ingest/postgres_types", types=types, rows=self._all))
        self.types: dict[str, str] = dict(zip(names, found[2:], strict=True))
        self.shape = fingerprint(self._all, options.cursor, names, found)

    def _column(self, name: str) -> str:
        if found := [each for each in self.types if each.casefold() == name.casefold()]:
            return f"_rows.{identifier(found[0])}"
        raise UserError(
            f"The source {self._source!r} has no column {name!r}, only {', '.join(self.types)}."
            f"{did_you_mean(name, self.types)}"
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
        return fingerprint(figures), size

    def stream(self, start: str | None, limit: int | None) -> pa.RecordBatchReader:
        rows = self._since(start)
        for name in (each for each, kind in self.types.items() if kind.endswith("[]")):
            nested = f"(select * from {rows}) _rows where array_ndims({identifier(name)}) > 1"
            if self._database.rows(f"select 1 from {nested} limit 1"):
                raise UserError(
                    f"The column {name!r} of the source {self._source!r} has arrays of arrays. "
                    "Cast it to text in a `query`, or leave it out."
                )
        columns = ", ".join(
            f"{_value(f'_rows.{identifier(name)}', kind)} as {identifier(name)}"
            for name, kind in self.types.items()
        )
        # Rows that did not change then keep their `_row`.
        if key := ", ".join(map(self._column, self._options.key)):
            rows += f" order by {key}"
        return self._database.stream(f"select {columns} from {rows} limit {literal(limit)}")


def _value(column: str, kind: str) -> str:
    """What Parquet has no exact type for is read as PostgreSQL writes it."""
    if kind.removesuffix("[]") in _PLAIN_TYPES:
        return column
    if kind in _TIMES:
        return f"case when isfinite({column}) then {column} end"
    if kind == "money":
        return f"{column}::numeric::text"
    return f"{column}::text[]" if kind.endswith("[]") else f"{column}::text"


def list_table(context: Context, source: str, url: str, stored: Cursor | None) -> Remote:
    name = public(url, context.spec.sources[source].path)
    limit = records_to_read(context.limit) if context.limit else None

    @contextmanager
    def opened() -> Iterator[_Rows]:
        with transaction(url, name, read_only=True) as database:
            yield _Rows(context, source, database)

    with opened() as rows:
        cursor = Cursor(shape=fingerprint(name, rows.shape), start=rows.window_start())
        checksum, size = ("trial", 0) if limit else rows.checksum(cursor.start)
    since = stored if stored and stored.shape == cursor.shape else None

    def download(target: Path) -> None:
        with opened() as rows:
            batches = rows.stream(since.start if since else None, limit)
            options = pa.ipc.IpcWriteOptions(compression="lz4")
            with pa.ipc.new_stream(target, batches.schema, options=options) as writer:
                for batch in batches:
                    writer.write(batch)

    numbers = [column for column, kind in rows.types.items() if kind in ("numeric", "money")]
    version = fingerprint(cursor.shape, checksum)
    return Remote(TABLE, version, size, download, since, cursor, numbers)
