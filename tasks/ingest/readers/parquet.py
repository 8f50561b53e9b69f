"""Parquet files."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from textmill.errors import UserError
from textmill.tasks.ingest.readers.request import BATCH_ROWS, Request


def read(request: Request) -> Iterator[pa.RecordBatch]:
    try:
        with request.path.open("rb") as stream, pq.ParquetFile(stream, pre_buffer=False) as file:
            yield pa.RecordBatch.from_pylist([], file.schema_arrow)
            yield from file.iter_batches(BATCH_ROWS)
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"{request.name} is not a whole Parquet file: {error}") from None
