"""A table or view in a DuckDB or SQLite file, which is opened read-only."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing

import duckdb
import pyarrow as pa

from textmill.errors import PassingError, UserError, did_you_mean
from textmill.tasks.ingest.readers.request import BATCH_ROWS, Request
from textmill.tasks.ingest.readers.values import to_column
from textmill.warehouse.database import connect
from textmill.warehouse.queries import identifier, literal, query

_NOT_IN_PARQUET = re.compile(r"\b(INTERVAL|UNION)\b")


def read(request: Request) -> Iterator[pa.RecordBatch]:
    """Both kinds go by `.db`, so the file's first bytes tell which."""
    with request.path.open("rb") as file:
        is_sqlite = file.read(16) == b"SQLite format 3\0"
    try:
        yield from _read_sqlite(request) if is_sqlite else _read_duckdb(request)
    except (sqlite3.Error, duckdb.Error, UnicodeDecodeError) as error:
        locked = re.search("database is locked|Could not set lock", str(error))
        kind = PassingError if locked else UserError
        raise kind(f"Cannot read the database {request.name}: {error}") from None


def _choose(request: Request, tables: dict[str, str]) -> str:
    """SQL for the wanted table, of those given by name."""
    wanted = request.options.table
    found = [name for name in tables if wanted is None or name.casefold() == wanted.casefold()]
    if len(found) != 1:
        raise UserError(
            f"{request.name} has the tables {', '.join(tables) or '(none)'}. "
            f"Name one with the source's `table`.{did_you_mean(wanted or '', tables)}"
        )
    return tables[found[0]]


def _read_sqlite(request: Request) -> Iterator[pa.RecordBatch]:
    with closing(
        sqlite3.connect(f"{request.path.resolve().as_uri()}?mode=ro", uri=True)
    ) as database:
        names = database.execute(query("ingest/sqlite_tables"))
        table = _choose(request, {name: identifier(name) for (name,) in names})
        cursor = database.execute(f"select * from {table}")
        columns = [column[0] for column in cursor.description]
        yield pa.record_batch([pa.nulls(0)] * len(columns), columns)
        while rows := cursor.fetchmany(BATCH_ROWS):
            yield pa.record_batch(
                [to_column(values) for values in zip(*rows, strict=True)], columns
            )


def _read_duckdb(request: Request) -> Iterator[pa.RecordBatch]:
    with connect(memory_limit="512MB", temp_directory="") as database:
        database.execute(
            f"attach {literal(request.path)} as source (type duckdb, read_only); use source"
        )
        tables = {
            name
            if schema == "main"
            else f"{schema}.{name}": f"{identifier(schema)}.{identifier(name)}"
            for schema, name in database.sql(query("ingest/duckdb_tables")).fetchall()
        }
        table = database.sql(f"from source.{_choose(request, tables)}")
        columns = (
            f"{name}::varchar as {name}" if _NOT_IN_PARQUET.search(str(kind)) else name
            for name, kind in zip(map(identifier, table.columns), table.types, strict=True)
        )
        rows = table.project(", ".join(columns)).to_arrow_reader(BATCH_ROWS)
        yield pa.RecordBatch.from_pylist([], rows.schema)
        yield from rows
