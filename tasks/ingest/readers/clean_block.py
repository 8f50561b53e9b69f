"""The fast way to read delimited text, for a block of lines that is provably well-formed.

Arrow's parser forgives wrong quotes in silence, so they are ruled out first. A block with anything
unusual in it is left to the record-by-record reader, which gives the same result on clean ones.
"""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from textmill.tasks.ingest.readers.header import AROUND_A_NAME
from textmill.tasks.ingest.readers.layout import Layout
from textmill.tasks.ingest.readers.records import Dialect


def parse_clean(block: bytes, layout: Layout, lines: int) -> list[pa.Array] | None:
    """The block's columns, or None if it is not clean."""
    dialect, width = layout.dialect, layout.width
    marks = dialect.delimiter + dialect.quote
    if not marks.isascii() or dialect.space_after_delimiter:
        return None
    if not _quotes_are_regular(block, dialect):
        return None
    # `newlines_in_values` triples the time, and only finds where a block's last whole record ends.
    # This is one block, which ends with a line end outside of quotes.
    block = block if block.endswith(b"\n") else block + b"\n"
    try:
        table = csv.read_csv(
            pa.BufferReader(block),
            csv.ReadOptions(
                use_threads=False, block_size=len(block) + 1, autogenerate_column_names=True
            ),
            csv.ParseOptions(
                delimiter=dialect.delimiter,
                quote_char=dialect.quote or False,
            ),
            csv.ConvertOptions(
                check_utf8=False,
                column_types={f"f{index}": pa.string() for index in range(width.most)},
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid:
        return None
    columns = table.combine_chunks().to_batches()[0].columns if len(table) else []
    named, extra = columns[: width.most], columns[width.most :]
    if len(columns) < max(width.least, 1) or any(each.null_count < len(each) for each in extra):
        return None
    if len(named) > 1 and (_has_blank_row(named) or _has_header_row(named, layout.plain_names)):
        return None
    if lines > len(table) and any(_may_hide_rows(each, layout) for each in named):
        return None
    return named


def _may_hide_rows(column: pa.Array, layout: Layout) -> bool:
    if not layout.doubtful_lines:
        return False
    mark = f"\\x{{{ord(layout.dialect.delimiter):x}}}"
    row = f"(?:[^\r\n{mark}]*{mark}){{{min(layout.width.least - 1, 100)}}}[^\r\n]*\\s*[\r\n]"
    pattern = f"[\r\n](?:{row}){{{layout.doubtful_lines - 2}}}"
    return bool(pc.match_substring_regex(column, pattern).true_count)


def _quotes_are_regular(block: bytes, dialect: Dialect) -> bool:
    """Whether each quote opens a field, closes one, or is one of a doubled pair."""
    if not dialect.quote:
        return True
    data = np.frombuffer(block, np.uint8)
    quotes = np.flatnonzero(data == ord(dialect.quote))
    is_edge = np.zeros(256, bool)
    is_edge[list(f"{dialect.delimiter}{dialect.quote}\r\n".encode())] = True
    # At the block's two ends, the neighbour is the quote itself.
    before, after = np.maximum(quotes[0::2] - 1, 0), np.minimum(quotes[1::2] + 1, len(data) - 1)
    return len(quotes) % 2 == 0 and bool(is_edge[data[before]].all() and is_edge[data[after]].all())


def _some_row(columns: list[pa.Array], test: Callable[[pa.Array], pa.Array]) -> bool:
    """Whether a row passes in every column. The first column tested mostly settles it."""
    rows = None
    for column in sorted(columns, key=lambda column: column.nbytes):
        passed = test(column)
        rows = passed if rows is None else pc.and_(rows, passed)
        if not rows.true_count:
            return False
    return True


def _has_blank_row(columns: list[pa.Array]) -> bool:
    return _some_row(columns, lambda column: pc.utf8_is_space(column).fill_null(True))


def _has_header_row(columns: list[pa.Array], plain_names: list[str]) -> bool:
    names = pa.array([name or None for name in plain_names], pa.string())
    return _some_row(
        columns, lambda column: pc.is_in(pc.utf8_lower(pc.utf8_trim(column, AROUND_A_NAME)), names)
    )
