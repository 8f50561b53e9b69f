"""CSV and TSV."""

from collections.abc import Iterator
from itertools import islice, zip_longest

import pyarrow as pa
import pyarrow.compute as pc

from textmill.progress import log
from textmill.tasks.ingest.readers.layout import Layout, find_layout
from textmill.tasks.ingest.readers.records import Records
from textmill.tasks.ingest.readers.request import BATCH_CHARACTERS, BATCH_ROWS, Request


def read(request: Request) -> Iterator[pa.RecordBatch]:
    if (layout := find_layout(request)) is None:
        return
    if layout.titles:
        log.info("ingest: %s: skipping the title %r", request.name, layout.titles[0][:80])
    rows, characters = [], 0
    for fields in _usable_records(request, layout):
        rows.append(fields)
        characters += sum(map(len, fields))
        if len(rows) == BATCH_ROWS or characters > BATCH_CHARACTERS:
            yield _batch(rows, layout.names)
            rows, characters = [], 0
    yield _batch(rows, layout.names)


def _usable_records(request: Request, layout: Layout) -> Iterator[list[str]]:
    width = layout.width
    records = Records(islice(request.lines(), layout.lines_before_data, None), layout.dialect)
    line = request.first_line + layout.lines_before_data
    for fields in records:
        if fields is None or (len(records.raw) > 1 and not width.fits(fields)):
            fields = _with_stray_quote(records, layout, fields)
        if fields is None:
            reason = "a quote is not closed, or is followed by more text (see `quote`)"
            request.reject(line, reason, "".join(records.raw))
        elif _holds_no_record(fields, layout):
            pass
        elif width.fits(fields):
            yield fields
        else:
            reason = f"has {len(fields)} fields, but there are {width.most} columns"
            request.reject(line, reason, "".join(records.raw))
        line += len(records.raw)


def _holds_no_record(fields: list[str], layout: Layout) -> bool:
    """An empty row, or the header again where files were joined."""
    if len(layout.names) == 1:
        return not fields
    if fields[1:] == layout.names[1:] and fields[0].lstrip("\ufeff") == layout.names[0]:
        return True
    return not any(map(str.strip, fields))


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


def _batch(rows: list[list[str]], names: list[str]) -> pa.RecordBatch:
    columns = [pa.array(values, pa.string()) for values in islice(zip_longest(*rows), len(names))]
    columns += [pa.nulls(len(rows), pa.string())] * (len(names) - len(columns))
    nothing = pa.scalar(None, pa.string())
    return pa.record_batch(
        [pc.if_else(pc.equal(each, ""), nothing, each) for each in columns], names
    )
