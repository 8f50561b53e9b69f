"""CSV and TSV."""

import io
from collections.abc import Iterator
from itertools import islice, zip_longest
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from textmill.errors import UserError
from textmill.tasks.ingest.readers.clean_block import parse_clean
from textmill.tasks.ingest.readers.header import is_header_again
from textmill.tasks.ingest.readers.layout import Layout, find_layout
from textmill.tasks.ingest.readers.records import Records
from textmill.tasks.ingest.readers.request import Request

_BLOCK_CHARACTERS = 1 << 20
# A block grows by this many lines at most to reach the end of a quoted text.
_MOST_LINES_TO_CLOSE = 1000


def read(request: Request) -> Iterator[pa.RecordBatch]:
    if (layout := find_layout(request)) is None:
        return
    yield _batch([pa.nulls(0, pa.string())], layout.names)
    with request.text() as file:
        lines = request.lines_of(file)
        line = request.first_line + len(list(islice(lines, layout.lines_before_data)))
        while block := _next_block(file, lines, layout.dialect.quote):
            columns = parse_clean(block, layout, count := _count_lines(block))
            if columns is not None:
                line += count
            else:
                records = Records(lines, layout.dialect, io.StringIO(block.decode(), newline=""))
                rows, line = _usable_records(request, layout, records, line)
                columns = _columns(rows, len(layout.names))
            if columns:
                yield _batch(columns, layout.names)


def _count(block: bytes, character: str) -> int:
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord(character)))


def _count_lines(block: bytes) -> int:
    lone_returns = b"\r" in block and _count(block, "\r") - block.count(b"\r\n")
    return _count(block, "\n") + lone_returns


def _next_block(file: TextIO, lines: Iterator[str], quote: str) -> bytes:
    """Whole lines, as UTF-8, that end outside of quotes if they can."""
    pieces = [file.read(_BLOCK_CHARACTERS).encode(), next(lines, "").encode()]
    quotes = sum(_count(piece, quote) for piece in pieces) if quote else 0
    while quotes % 2 and len(pieces) < _MOST_LINES_TO_CLOSE and (line := next(lines, "")):
        pieces.append(line.encode())
        quotes += line.count(quote)
    return b"".join(pieces)


def _usable_records(
    request: Request, layout: Layout, records: Records, line: int
) -> tuple[list[list[str]], int]:
    """The records that can be used, and the number of the line after them all."""
    width, rows = layout.width, []
    for fields in records:
        if fields is None or (len(records.raw) > 1 and not width.fits(fields)):
            fields = _with_stray_quote(records, layout, fields)
        if fields is None:
            reason = "a quote is not closed, or is followed by more text (see `quote`)"
            request.reject(line, reason, "".join(records.raw))
        elif _is_empty(fields, layout) or is_header_again(
            fields, layout.plain_names, f"{request.name}, line {line}"
        ):
            pass
        elif _may_be_rows(records.raw, layout):
            reason = (
                f"a quote spans {len(records.raw)} lines that each look like a row. Set "
                """`quote: ""` if it is stray, or `quote: '"'` if they are one text"""
            )
            raise UserError(f"{request.name}, line {line}: {reason}.")
        elif width.fits(fields):
            rows.append(fields)
        else:
            reason = f"has {len(fields)} fields, but there are {width.most} columns"
            request.reject(line, reason, "".join(records.raw))
        line += len(records.raw)
    return rows, line


def _may_be_rows(lines: list[str], layout: Layout) -> bool:
    if not layout.doubtful_lines or len(lines) < layout.doubtful_lines:
        return False
    rows = [layout.dialect.split_plainly(line) for line in lines if not line.isspace()]
    return len(rows) >= layout.doubtful_lines and all(map(layout.width.fits, rows))


def _is_empty(fields: list[str], layout: Layout) -> bool:
    return not fields if len(layout.names) == 1 else not any(map(str.strip, fields))


def _with_stray_quote(
    records: Records, layout: Layout, fields: list[str] | None
) -> list[str] | None:
    """Read a record's first line with its quotes as text, if that gives a whole record."""
    plain, *following = map(layout.dialect.split_plainly, records.raw[:2])
    next_stands_alone = all(len(row) >= layout.width.least or row == [""] for row in following)
    cut_off = (
        not records.raw[0].endswith(("\n", "\r")) and records.raw[0].count(layout.dialect.quote) % 2
    )
    whole = layout.width.fits(plain) and next_stands_alone and not cut_off
    if whole or fields is None:
        records.keep_first_line_only()
    return plain if whole else fields


def _columns(rows: list[list[str]], width: int) -> list[pa.Array]:
    columns = (pa.array(values, pa.string()) for values in islice(zip_longest(*rows), width))
    return [pc.if_else(pc.equal(each, ""), pa.scalar(None, pa.string()), each) for each in columns]


def _batch(columns: list[pa.Array], names: list[str]) -> pa.RecordBatch:
    """A column at the end with no name and no value is only a trailing separator."""
    columns = columns + [pa.nulls(len(columns[0]), pa.string())] * (len(names) - len(columns))
    while not names[len(columns) - 1] and columns[-1].null_count == len(columns[-1]):
        columns.pop()
    return pa.record_batch(columns, names[: len(columns)])
