"""Finds a delimited file's separator, header and quoting."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

from textmill.errors import UserError
from textmill.tasks.ingest.readers.records import NO_DELIMITER, Dialect, Records, Width
from textmill.tasks.ingest.readers.request import Request

_SAMPLE_LINES, _SAMPLE_CHARACTERS = 200, 4 << 20
_MOST_TITLE_ROWS = 20
_LONGEST_NAME = 100
_QUOTED_RECORDS_TO_JUDGE = 1000


@dataclass(frozen=True)
class Layout:
    dialect: Dialect
    names: list[str]
    width: Width
    titles: list[str]
    lines_before_data: int


@dataclass(frozen=True)
class _Row:
    fields: list[str]
    start: int
    end: int

    @property
    def names(self) -> list[str]:
        names = [field.strip() for field in self.fields]
        while names and not names[-1]:
            names.pop()
        return names

    @property
    def filled(self) -> int:
        return sum(map(bool, self.names))


def find_layout(request: Request) -> Layout | None:
    """None for a file with nothing in it."""
    options, sample = request.options, list(_sample(request))
    if any("\0" in line for line in sample[:1]):
        raise UserError(
            f"{request.name} does not look like {options.encoding} text. If it is UTF-16, set the "
            "source's `encoding`; if it is not delimited text, its `format`."
        )
    tabs_first = options.format == "tsv" or request.path.suffix.lower() in (".tsv", ".tab")
    delimiters = options.delimiter or ("\t,;|" if tabs_first else ",;\t|")
    quote = '"' if options.quote is None else options.quote
    tables = {Dialect(each, quote): _rows(sample, Dialect(each, quote)) for each in delimiters}
    if not all(tables.values()):
        return None
    has_header = not options.columns if options.header is None else options.header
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
    return layout


def _sample(request: Request) -> Iterator[str]:
    filled = characters = 0
    for line in request.lines():
        yield line
        filled, characters = filled + (not line.isspace()), characters + len(line)
        if filled == _SAMPLE_LINES or characters > _SAMPLE_CHARACTERS:
            return


def _rows(sample: list[str], dialect: Dialect) -> list[_Row]:
    rows, start, records = [], 0, Records(iter(sample), dialect)
    for fields in records:
        if fields is None:
            records.keep_first_line_only()
            fields = dialect.split_plainly(records.raw[0])
        rows.append(_Row(fields, start, start := start + len(records.raw)))
    return [row for row in rows if row.filled]


def _share_that_fits(rows: list[_Row], columns: int) -> float:
    return sum(Width(columns, columns).fits(row.fields) for row in rows) / len(rows) if rows else 1


def _without_header(request: Request, tables: dict[Dialect, list[_Row]]) -> Layout:
    def usual_width(rows: list[_Row]) -> int:
        return Counter(len(row.fields) for row in rows).most_common(1)[0][0]

    def merit(dialect: Dialect) -> tuple[bool, bool, float]:
        width = usual_width(tables[dialect])
        named = width == len(request.options.columns or ())
        return named, width > 1, _share_that_fits(tables[dialect], width)

    dialect = max(tables, key=merit)
    width, first = usual_width(tables[dialect]), tables[dialect][0]
    columns = request.options.columns or [f"column{index}" for index in range(width)]
    if width == 1 and len(columns) > 1:
        raise UserError(
            f"{request.name} has one field in most rows, but `columns` names {len(columns)}. "
            "Set the source's `delimiter`."
        )
    is_header = [name.casefold() for name in first.names] == [name.casefold() for name in columns]
    return Layout(dialect, columns, Width(width, width), [], first.end if is_header else 0)


def _with_header(request: Request, tables: dict[Dialect, list[_Row]], sample: list[str]) -> Layout:
    dialect, index, by_name = _find_header(request, tables)
    rows = tables[dialect]
    header, data = rows[index], rows[index + 1 :]
    if request.options.header is None and not by_name and _looks_like_data(header, data):
        raise UserError(
            f"{request.name} seems to have no header: line {header.start + request.first_line} "
            f"looks like data ({', '.join(repr(name[:30]) for name in header.names[:4])}). Name "
            "the columns with the source's `columns`, or set `header: true`."
        )
    names = header.names
    # A last column with no name is kept if all the rows use it.
    unnamed = min((len(row.names) for row in data), default=0) - len(names)
    if 0 < unnamed <= len(header.fields) - len(names):
        names += [""] * unnamed
    spaced = len(names) > 1 and all(
        field[:1] in " " for row in (header, *data[:5]) for field in row.fields[1:]
    )
    titles = [sample[row.start].strip() for row in rows[:index]]
    dialect = replace(dialect, space_after_delimiter=spaced)
    return Layout(dialect, names, Width(len(names), len(names)), titles, header.end)


def _find_header(request: Request, tables: dict[Dialect, list[_Row]]) -> tuple[Dialect, int, bool]:
    """The dialect, the header's place among its rows, and whether a known name showed it."""
    most = 1 if request.options.skip is not None else _MOST_TITLE_ROWS
    merits: dict[tuple[Dialect, int], tuple[int, bool, int, int]] = {}
    for dialect, rows in tables.items():
        for index, row in enumerate(rows[:most]):
            known = len(request.expected_columns & {name.casefold() for name in row.names})
            if index and not _are_titles(rows[:index], row, known):
                continue
            columns = len(row.names)
            fits = columns > 1 and _share_that_fits(rows[index + 1 :], columns) >= 0.8
            if index == 0 or known or fits:
                merits[dialect, index] = (known, fits, -row.start, columns)
    dialect, index = max(merits, key=merits.__getitem__)
    return dialect, index, merits[dialect, index][0] > 0


def _are_titles(above: list[_Row], header: _Row, known_names: int) -> bool:
    set_apart = above[-1].end < header.start
    if known_names > 1 or (known_names and set_apart):
        return True
    # A lone word is more likely the header of a file with one column.
    lone_word = len(above[0].fields) == 1 and re.fullmatch(r"\w+", above[0].names[0])
    if lone_word and not set_apart and not known_names:
        return False
    return all(row.filled < header.filled for row in above)


def _looks_like_data(header: _Row, data: list[_Row]) -> bool:
    others = [row for row in data if row.names != header.names]
    return any(
        re.fullmatch(r"[-+]?\d[\d.,/: -]*", name)
        or len(name) > _LONGEST_NAME
        or (name and any(row.names[column : column + 1] == [name] for row in others))
        for column, name in enumerate(header.names)
    )


def _quotes_are_syntax(request: Request, layout: Layout) -> bool:
    """Whether a tab-separated file quotes its fields, as spreadsheets do, or just has quotes."""
    dialect, width = layout.dialect, layout.width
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
