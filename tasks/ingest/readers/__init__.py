"""One reader for each file format. A reader turns a file into Arrow batches."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import pyarrow as pa

from textmill.errors import UserError
from textmill.tasks.ingest.readers import delimited, json_lines, parquet
from textmill.tasks.ingest.readers.request import Request


@dataclass(frozen=True)
class Reader:
    read: Callable[[Request], Iterator[pa.RecordBatch]]
    extensions: tuple[str, ...]
    typed: bool
    """Whether the format tells numbers from text."""


READERS = {
    "csv": Reader(delimited.read, (".csv",), typed=False),
    "tsv": Reader(delimited.read, (".tsv", ".tab"), typed=False),
    "jsonl": Reader(json_lines.read, (".jsonl", ".ndjson", ".json"), typed=True),
    "parquet": Reader(parquet.read, (".parquet", ".pq"), typed=True),
}


def reader_for(request: Request) -> Reader:
    if request.options.format:
        return READERS[request.options.format]
    for reader in READERS.values():
        if request.path.suffix.lower() in reader.extensions:
            return reader
    raise UserError(
        f"Cannot tell the format of {request.name} from its extension. "
        f"Set the source's `format` to one of {', '.join(READERS)}."
    )
