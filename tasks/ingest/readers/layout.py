"""Finds a delimited file's separator, header and quoting."""

import re
import string
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice

from textmill.errors import UserError
from textmill.tasks.ingest.readers.header import (
    SAMPLE_ROWS,
    Row,
    find_header,
    plain_name,
    share_that_fits,
)
from textmill.tasks.ingest.readers.records import NO_DELIMITER, Dialect, Records, Width
from textmill.tasks.ingest.readers.request import Request

_SAMPLE_CHARACTERS = 4 << 20
_QUOTED_RECORDS_TO_JUDGE = 1000


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    names: list[str]
    width: Width
    lines_before_data: int
    doubtful_lines: int | None = None
    """From so many lines that are each a whole row, a quoted text may be two stray quotes."""

    @cached_property
    def plain_names(self) -> list[str]:
        return [plain_name(name) for name in self.names]


def find_layout(request: Request) -> Layout | None:
    """None for a file with nothing in it."""
    options, sample = request.options, list(_sample(request))
    if any("\0" in line for line in sample[:1]):
        raise UserError(
            f"{request.name} does not look like {options.encoding} text. If it is UTF-16, set the "
            "source's `encoding`; if it is not delimited text, its `format`."
        )
    tabs_first = options.format == "tsv" or request.extension in (".tsv", ".tab")
    delimiters = options.delimiter or ("\t,;|" if tabs_first else ",;\t|")
    quote = '"' if options.quote is None else options.quote
    tables = {Dialect(each, quote): _rows(sample, Dialect(each, quote)) for each in delimiters}
    if not all(tables.values()):
        return None
    has_header = options.has_header
    layout = (
        _with_header(request, tables, sample) if has_header else _without_header(request, tables)
    )
    if options.columns:
        least = min(layout.width.least, len(options.columns))
        layout = replace(layout, names=options.columns, width=Width(least, len(options.columns)))
    if len(layout.names) == 1 and not options.delimiter and layout.width.most == 1:
        # In a list of texts, a comma is part of the text, unless the header has one too.
        header = sample[layout.lines_before_data - 1] if has_header else ""
        if layout.dialect.delimiter not in header:
            layout = replace(layout, dialect=replace(layout.dialect, delimiter=NO_DELIMITER))
    by_tabs = layout.dialect.delimiter == "\t" or (tabs_first and len(layout.names) == 1)
    if options.quote is None and by_tabs and not _quotes_are_syntax(request, layout):
        layout = replace(layout, dialect=replace(layout.dialect, quote=""))
    if options.quote is None and layout.width.least > 1:
        layout = replace(layout, doubtful_lines=6 if layout.width.least == 2 else 3)
    return layout


def _sample(request: Request) -> Iterator[str]:
    filled = characters = 0
    # A spreadsheet writes its empty rows as separators.
    marks = f',;|"{request.options.delimiter or ""}{string.whitespace}'
    for line in request.lines():
        yield line
        characters += len(line)
        if line.strip(marks).strip():
            filled += 1
        if filled == SAMPLE_ROWS or characters > _SAMPLE_CHARACTERS:
            return


def _rows(sample: list[str], dialect: Dialect) -> list[Row]:
    rows, start, records = [], 0, Records(iter(sample), dialect)
    for fields in records:
        if fields is None:
            records.keep_first_line_only()
            fields = dialect.split_plainly(records.raw[0])
        rows.append(Row(fields, start, start + len(records.raw)))
        start += len(records.raw)
    return [row for row in rows if row.filled]


def _without_header(request: Request, tables: dict[Dialect, list[Row]]) -> Layout:
    def usual_width(rows: list[Row]) -> int:
        return Counter(len(row.fields) for row in rows).most_common(1)[0][0]

    def merit(dialect: Dialect) -> tuple[bool, bool, float]:
        width = usual_width(tables[dialect])
        named = width == len(request.options.columns or ())
        return named, width > 1, share_that_fits(tables[dialect], width)

    dialect = max(tables, key=merit)
    width, first = usual_width(tables[dialect]), tables[dialect][0]
    columns = request.options.columns or [f"column{index}" for index in range(width)]
    if width == 1 and len(columns) > 1:
        raise UserError(
            f"{request.name} has one field in most rows, but `columns` names {len(columns)}. "
            "Set the source's `delimiter`."
        )
    is_header = [name.casefold() for name in first.names] == [name.casefold() for name in columns]
    return Layout(dialect, columns, Width(width, width), first.end if is_header else 0)


def _with_header(request: Request, tables: dict[Dialect, list[Row]], sample: list[str]) -> Layout:
    dialect, header = find_header(request, tables)
    data = [row for row in tables[dialect] if row.start > header.start]
    # Spreadsheets pad all rows alike, and a column with no name may then hold values.
    padded = all(len(row.fields) == len(header.fields) for row in data)
    names = [field.strip() for field in header.fields] if padded else header.names
    first_lines = [sample[row.start] for row in (header, *data[:5]) if row.end == row.start + 1]
    spaced = len(names) > 1 and all(
        line.count(f"{dialect.delimiter} ") >= len(header.names) - 1 > 0 for line in first_lines
    )
    dialect = replace(dialect, space_after_delimiter=spaced)
    return Layout(dialect, names, Width(len(header.names), len(names)), header.end)


def _quotes_are_syntax(request: Request, layout: Layout) -> bool:
    """Whether a tab-separated file quotes its fields, as spreadsheets do, or just has quotes."""
    dialect, width = layout.dialect, layout.width
    with request.text() as file:
        if not any('"' in block for block in iter(partial(file.read, _SAMPLE_CHARACTERS), "")):
            return False
    lines = request.lines()
    before = list(islice(lines, layout.lines_before_data))
    if before and '"' in before[-1]:
        return True
    records, votes, judged = Records(lines, dialect), 0, 0
    all_are_quoted = True
    for fields in records:
        first = records.raw[0]
        if not (first.startswith('"') or f'{dialect.delimiter}"' in first):
            all_are_quoted &= first.isspace()
            continue
        alone = all(width.fits(dialect.split_plainly(line)) for line in records.raw)
        if (
            fields is None
            or not width.fits(fields)
            or (len(records.raw) > 1 and alone and width.most > 1)
        ):
            records.keep_first_line_only()
            votes -= 1
        elif any(re.search(r'["\t\r\n]', field) for field in fields):
            votes += 1
        if (judged := judged + 1) == _QUOTED_RECORDS_TO_JUDGE:
            break
    return votes > 0 or (votes == 0 and all_are_quoted)
