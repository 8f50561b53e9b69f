"""Excel and OpenDocument workbooks."""

import zipfile
from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import Any

import pyarrow as pa

from textmill.errors import UserError, did_you_mean
from textmill.tasks.ingest.archives import check_expansion
from textmill.tasks.ingest.readers.header import (
    SAMPLE_ROWS,
    Row,
    find_header,
    is_header_again,
    plain_name,
)
from textmill.tasks.ingest.readers.request import Request, in_batches
from textmill.tasks.ingest.readers.values import as_text, to_column


def read(request: Request) -> Iterator[pa.RecordBatch]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if zipfile.is_zipfile(request.path):
            with zipfile.ZipFile(request.path) as parts:
                check_expansion(
                    request.path, request.name, sum(p.file_size for p in parts.infolist())
                )
        with request.path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            names = _sheet_names(request, book.sheet_names)
            merges = request.extension != ".ods"
            sheets = {
                name: book.get_sheet_by_name(name, load_merged_cells=merges) for name in names
            }
            yield from _read_sheet(request, sheets)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise UserError(f"{request.name} is not a whole workbook: {error}") from None


def _sheet_names(request: Request, names: list[str]) -> list[str]:
    wanted = request.options.sheet
    found = [
        name for name in names if wanted is None or name.strip().casefold() == wanted.casefold()
    ]
    if not found:
        raise UserError(
            f"{request.name} has the sheets {names}, not {wanted!r}."
            f"{did_you_mean(wanted or '', names)}"
        )
    return found


def _cell(value: Any) -> Any:
    # A workbook stores every number as a float.
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)
    return None if value == "" else value


def _rows(request: Request, sheet: Any, skip: int = 0) -> Iterator[list[Any]]:
    rows = islice(_unmerged(sheet), request.first_line - 1 + skip, None)
    return ([_cell(value) for value in row] for row in rows)


def _unmerged(sheet: Any) -> Iterator[list[Any]]:
    """A cell that is merged downwards gives its value to each of its rows."""
    if not sheet.height:
        return
    tall = sorted(each for each in sheet.merged_cell_ranges or () if each[0][0] < each[1][0])
    waiting, filling = deque(tall), list[tuple[int, int, Any]]()
    for number, row in enumerate(sheet.iter_rows()):
        while waiting and waiting[0][0][0] <= number:
            (_, column), (last, _) = waiting.popleft()
            if 0 <= (place := column - sheet.start[1]) < len(row):
                filling.append((place, last, row[place]))
        filling = [each for each in filling if each[1] >= number]
        if filling and _is_filled(row):
            for place, _, value in filling:
                row[place] = value
        yield row


def _is_filled(row: list[Any]) -> bool:
    return any(value is not None and str(value).strip() for value in row)


def _sample(request: Request, sheet: Any) -> list[Row]:
    filled = ((n, row) for n, row in enumerate(_rows(request, sheet)) if _is_filled(row))
    return [
        Row([as_text(v) or "" for v in row], n, n + 1) for n, row in islice(filled, SAMPLE_ROWS)
    ]


def _read_sheet(request: Request, sheets: dict[str, Any]) -> Iterator[pa.RecordBatch]:
    samples = {name: rows for name, sheet in sheets.items() if (rows := _sample(request, sheet))}
    if not samples:
        return
    fitting = [
        name for name, rows in samples.items() if any(row.known(request) for row in rows[:20])
    ]
    if len(candidates := fitting or list(samples)) > 1:
        raise UserError(
            f"{request.name} has the sheets {candidates}. Name one with the source's `sheet`."
        )
    name = candidates[0]
    header = find_header(request, {name: samples[name]})[1] if request.options.has_header else None
    names = request.options.columns or (header.names if header else [])
    yield pa.record_batch([pa.nulls(0)] * len(names), names)

    plain_names = [plain_name(each) for each in names]

    def is_record(row: list[Any]) -> bool:
        texts = (each if isinstance(each, str) else as_text(each) or "" for each in row)
        return not is_header_again(texts, plain_names, request.name)

    filled = filter(_is_filled, _rows(request, sheets[name], header.end if header else 0))
    for batch in in_batches((row, 0) for row in filled if is_record(row)):
        columns = [to_column(values) for values in zip(*batch, strict=True)]
        named = [(names[i] if i < len(names) else "", column) for i, column in enumerate(columns)]
        kept = [
            (n or f"column{i}", c) for i, (n, c) in enumerate(named) if n or c.null_count < len(c)
        ]
        yield pa.record_batch([column for _, column in kept], [name for name, _ in kept])
