"""Plain text: a record for each line, or for each file."""

import posixpath
from collections.abc import Iterator

import pyarrow as pa

from textmill.tasks.ingest.readers.request import RECORD_LIMIT, Request, in_batches


def _batch(request: Request, texts: list[str], **more: pa.Array) -> pa.RecordBatch:
    name = request.options.columns[0] if request.options.columns else "text"
    folder = pa.array(
        [posixpath.basename(posixpath.dirname(request.name))] * len(texts), pa.string()
    )
    return pa.record_batch({name: pa.array(texts, pa.string()), **more, "folder": folder})


def read_lines(request: Request) -> Iterator[pa.RecordBatch]:
    """Blank lines are no records. `line` keeps two parallel files aligned all the same."""
    numbered = enumerate(request.lines(), request.first_line)
    records = (((n, line.rstrip("\r\n")), len(line)) for n, line in numbered if not line.isspace())
    yield _batch(request, [], line=pa.array([], pa.int64()))
    for batch in in_batches(records):
        numbers, texts = zip(*batch, strict=True)
        yield _batch(request, list(texts), line=pa.array(numbers, pa.int64()))


def read_document(request: Request) -> Iterator[pa.RecordBatch]:
    # Python sets aside memory for all that is asked for.
    most = min(RECORD_LIMIT, request.path.stat().st_size) + 1
    with request.text() as file:
        text = request.within_limit(file.read(most)).rstrip("\r\n")
    yield _batch(request, [text] if text.strip() else [])
