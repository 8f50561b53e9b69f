"""One transaction on a PostgreSQL server, through ADBC."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from textmill.credentials import concealed
from textmill.errors import PassingError, UserError
from textmill.extras import require_extra
from textmill.warehouse.queries import identifier, literal

# `literal` relies on the first. The others make values the same text in every session.
_SETTINGS = {
    "standard_conforming_strings": "on",
    "client_encoding": "UTF8",
    "datestyle": "ISO",
    "extra_float_digits": "3",
    "lock_timeout": "60s",
}
_CONNECT_SECONDS = 15
# Classes of SQLSTATE: connections, deadlocks, resources, locks, shutdowns.
_PASSING_STATES = ("08", "40", "53", "55", "57")
# For errors with no SQLSTATE: refused connections, and queries that fail while they stream.
_LASTING = re.compile(
    "password|pg_hba|does not exist|invalid|URI|percent|^ERROR: (?!canceling|deadlock)"
)
# What follows the cause may quote whole rows.
_AROUND_THE_CAUSE = re.compile(
    r"^.*?(?=ERROR: )|^[A-Z_]+: (\[libpq\] )?| (Query was|LINE \d+|DETAIL): .*"
)


class Transaction:
    def __init__(self, cursor: Any) -> None:
        self._cursor = cursor

    def execute(self, sql: str) -> int:
        """The number of rows that it changed."""
        self._cursor.adbc_statement.set_sql_query(sql)
        return int(self._cursor.adbc_statement.execute_update())

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        table = self.stream(sql).read_all()
        return list(zip(*(column.to_pylist() for column in table.columns), strict=True))

    def stream(self, sql: str) -> pa.RecordBatchReader:
        self._cursor.adbc_statement.set_sql_query(sql)
        return pa.RecordBatchReader.from_stream(self._cursor.adbc_statement.execute_query()[0])

    def stage(self, name: str, rows: pa.RecordBatchReader) -> None:
        """As a temporary table."""
        self._cursor.adbc_ingest(name, rows, mode="create", temporary=True)

    def quoted(self, table: str) -> str:
        """A table's name, read as SQL reads it: with a schema or without, in quotes or not."""
        ((names,),) = self.rows(f"select parse_ident({literal(table)})")
        return ".".join(map(identifier, names))


@contextmanager
def transaction(url: str, name: str, read_only: bool = False) -> Iterator[Transaction]:
    """It is committed if the block ends well. `name` is the address with no credentials."""
    require_extra("postgres")
    from adbc_driver_postgresql import dbapi

    # Of two values for an option, libpq takes the later one.
    server, _, options = url.partition("?")
    timed = f"{server}?connect_timeout={_CONNECT_SECONDS}"
    if options:
        timed += f"&{options}"
    try:
        with dbapi.connect(timed) as connection, connection.cursor() as cursor:
            opened = Transaction(cursor)
            if read_only:
                opened.execute("set transaction isolation level repeatable read, read only")
            for setting, value in _SETTINGS.items():
                opened.execute(f"set local {setting} = '{value}'")
            yield opened
            connection.commit()
    except (dbapi.Error, pa.ArrowException, OSError) as error:
        cause, state = concealed(str(error), url), getattr(error, "sqlstate", None)
        cause = _AROUND_THE_CAUSE.sub("", cause.replace("PGRES_FATAL_ERROR", ""))
        passes = state.startswith(_PASSING_STATES) if state else not _LASTING.search(cause)
        raise (PassingError if passes else UserError)(f"{name}: {cause}") from None
