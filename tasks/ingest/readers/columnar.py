"""Parquet and Arrow files."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.parquet as pq

from textmill.errors import UserError
from textmill.tasks.ingest.readers.request import BATCH_ROWS, Request


def read_parquet(request: Request) -> Iterator[pa.RecordBatch]:
    try:
        with (
            request.path.open("rb") as stream,
            pq.ParquetFile(stream, pre_buffer=False, buffer_size=1 << 20) as file,
        ):
            yield pa.RecordBatch.from_pylist([], file.schema_arrow)
            yield from file.iter_batches(BATCH_ROWS)
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"{request.name} is not a whole Parquet file: {error}") from None


def read_arrow(request: Request) -> Iterator[pa.RecordBatch]:
    """The file format (Feather), or the stream format that Hugging Face data sets are saved in."""
    try:
        with request.path.open("rb") as stream:
            if stream.peek(6).startswith(b"ARROW1"):
                file = pa.ipc.open_file(stream)
                batches = map(file.get_batch, range(file.num_record_batches))
            else:
                batches = file = pa.ipc.open_stream(stream)
            yield pa.RecordBatch.from_pylist([], file.schema)
            for batch in batches:
                batch.validate(full=True)
                yield batch
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"{request.name} is not a whole Arrow file: {error}") from None
