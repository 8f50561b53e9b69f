"""Where a stage works: a DuckDB connection and a scratch folder, until it commits."""

from __future__ import annotations

import uuid
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb

from textmill.errors import TextmillError, UserError
from textmill.warehouse.database import Connection, connect
from textmill.warehouse.manifest import Manifest, Part
from textmill.warehouse.queries import literal, query, read_parquet
from textmill.warehouse.store import Store

if TYPE_CHECKING:
    import pyarrow as pa

# Beyond this, DuckDB spills to the scratch folder.
_LEAST_MEMORY_MB, _MEMORY_PER_THREAD_MB = 1024, 256


class Workspace:
    def __init__(self, store: Store, scratch: Path, connection: Connection) -> None:
        self.store, self.scratch, self.connection = store, scratch, connection

    @classmethod
    @contextmanager
    def open(cls, store: Store) -> Iterator[Workspace]:
        with (
            store.scratch() as scratch,
            connect(temp_directory=str(scratch / "spill")) as connection,
        ):
            # DuckDB counts its threads within a container's limits.
            ((threads,),) = connection.execute("select current_setting('threads')").fetchall()
            memory = max(_LEAST_MEMORY_MB, _MEMORY_PER_THREAD_MB * threads)
            connection.execute(f"set memory_limit = '{memory}MB'")
            connection.execute(query("macros"))
            try:
                yield cls(store, scratch, connection)
            except (duckdb.DataError, duckdb.InvalidInputException) as error:
                raise UserError(
                    f"A query failed on the data: {str(error).split('LINE ')[0].strip()}"
                ) from error
            except duckdb.OperationalError as error:
                raise TextmillError(str(error)) from error

    def commit(self) -> AbstractContextManager[Manifest]:
        return self.store.commit(staged=self.scratch)

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return self.connection.execute(sql).fetchall()

    def value(self, sql: str) -> Any:
        return self.rows(sql)[0][0]

    def table(self, sql: str) -> pa.Table:
        return self.connection.sql(sql).to_arrow_table()

    def define(self, name: str, sql: str) -> None:
        self.connection.execute(f"create or replace view {name} as {sql}")

    def path(self, part: Part) -> Path:
        staged = self.scratch / part.name
        return staged if staged.exists() else self.store.parts / part.name

    def scan(self, parts: Sequence[Part], options: str = "") -> str:
        """SQL that reads parts, stored or staged. A commit moves the staged ones."""
        return read_parquet(map(self.path, parts), options)

    def new_path(self) -> Path:
        return self.scratch / f"{uuid.uuid4().hex}.parquet"

    def write(self, sql: str) -> Part:
        """Stage a query's result as one part."""
        path = self.new_path()
        rows = self.value(query("write_part", rows=sql, path=literal(path), options=""))
        return Part(name=path.name, rows=rows)

    def write_split(self, sql: str) -> list[Part]:
        """Stage a result as parts that are small enough to rewrite. There is at least one."""
        folder = self.new_path().with_suffix("")
        options = ", file_size_bytes '64MB', preserve_order true, return_stats"
        parts = []
        for name, rows, *_ in self.rows(
            query("write_part", rows=sql, path=literal(folder), options=options)
        ):
            parts.append(Part(name=Path(name).rename(self.new_path()).name, rows=rows))
        return parts or [self.write(f"from ({sql}) limit 0")]

    def write_table(self, table: pa.Table) -> Part:
        import pyarrow.parquet as pq

        path = self.new_path()
        pq.write_table(table, path, compression="zstd")
        return Part(name=path.name, rows=len(table))
