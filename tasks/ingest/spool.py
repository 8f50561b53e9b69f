"""Collects batches of records into staged Parquet parts."""

from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from textmill.warehouse.manifest import Part
from textmill.warehouse.workspace import Workspace

_GROUP_ROWS, _GROUP_BYTES = 65_536, 32 << 20
_PART_BYTES = 256 << 20
_SAMPLE_ROWS = 1000


def _writer(path: Path, first: pa.RecordBatch) -> pq.ParquetWriter:
    """Dictionaries and statistics of texts, ids and counters cost time and save nothing."""

    def repeats(column: pa.Array) -> bool:
        sample = column[:_SAMPLE_ROWS]
        return pa.types.is_string(column.type) and len(sample.unique()) < 0.9 * _SAMPLE_ROWS

    names = first.schema.names
    return pq.ParquetWriter(
        path,
        first.schema,
        store_schema=False,
        compression="zstd",
        use_dictionary=[name for name in names if repeats(first[name])],
        write_statistics=[name for name in names if first[name].nbytes < 32 * len(first)],
        column_encoding={
            name: "DELTA_BINARY_PACKED" for name in ("_row", "_order") if name in names
        },
    )


class Spool:
    """Small files share a part. A part ends when it is large, or when the columns change."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._parts: list[Part] = []
        self._writer: pq.ParquetWriter | None = None
        # One group is written while the next is read.
        self._thread = ThreadPoolExecutor(1, "textmill-spool")
        self._writing: Future[None] | None = None
        self._waiting: list[pa.RecordBatch] = []
        self._waiting_rows = self._waiting_bytes = self._part_bytes = 0

    def add(self, batch: pa.RecordBatch) -> None:
        if not len(batch):
            return
        if self._writer and (self._part_bytes > _PART_BYTES or batch.schema != self._writer.schema):
            self._end_part()
        if not self._writer:
            path = self._workspace.new_path()
            self._writer = _writer(path, batch)
            self._parts.append(Part(name=path.name, rows=0))
        self._parts[-1].rows += len(batch)
        self._waiting.append(batch)
        self._waiting_rows += len(batch)
        self._waiting_bytes += batch.nbytes
        if self._waiting_rows >= _GROUP_ROWS or self._waiting_bytes > _GROUP_BYTES:
            self._flush()

    def _flush(self) -> None:
        if self._writer and self._waiting:
            self._wait_for_writing()
            rows = pa.Table.from_batches(self._waiting)
            self._writing = self._thread.submit(self._writer.write_table, rows)
        self._part_bytes += self._waiting_bytes
        self._waiting, self._waiting_rows, self._waiting_bytes = [], 0, 0

    def _wait_for_writing(self) -> None:
        if self._writing:
            self._writing.result()

    def _end_part(self) -> None:
        self._flush()
        self._wait_for_writing()
        if self._writer:
            self._writer.close()
        self._writer, self._part_bytes = None, 0

    def finish(self) -> list[Part]:
        self._end_part()
        parts, self._parts = self._parts, []
        return parts
