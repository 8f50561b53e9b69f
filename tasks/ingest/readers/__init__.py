"""One reader for each file format. A reader turns a file into Arrow batches."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import pyarrow as pa

from textmill.errors import UserError
from textmill.tasks.ingest.readers import (
    columnar,
    conll,
    databases,
    delimited,
    json_records,
    plain_text,
    wikiextractor,
    workbook,
)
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
    "json": Reader(json_records.read, (".json",), typed=True),
    "jsonl": Reader(json_records.read, (".jsonl", ".ndjson"), typed=True),
    "parquet": Reader(columnar.read_parquet, (".parquet", ".pq"), typed=True),
    "arrow": Reader(columnar.read_arrow, (".arrow", ".feather", ".ipc"), typed=True),
    "xlsx": Reader(workbook.read, (".xlsx", ".xlsm", ".xls", ".ods"), typed=False),
    "lines": Reader(plain_text.read_lines, (".txt",), typed=True),
    "documents": Reader(plain_text.read_document, (), typed=True),
    "conll": Reader(conll.read, (".conll", ".conllu", ".iob", ".iob2"), typed=True),
    "wikiextractor": Reader(wikiextractor.read, (), typed=True),
    "duckdb": Reader(databases.read, (".duckdb", ".ddb"), typed=True),
    "sqlite": Reader(databases.read, (".sqlite", ".sqlite3", ".db"), typed=True),
}


def _is_table(request: Request) -> bool:
    """Whether a .txt file is delimited, as a spreadsheet saves it, and not a list of texts."""
    options = request.options
    if options.delimiter or options.header or len(options.columns or ()) > 1:
        return True
    first = next((line for line in request.lines() if not line.isspace()), "")
    names = {name.strip(' "\r\n').casefold() for name in re.split("[\t,;|]", first)}
    known = len(names & request.expected_columns)
    return known > 1 or (known == 1 and "\t" in first)


def reader_for(request: Request) -> Reader:
    if request.options.format:
        return READERS[request.options.format]
    if request.extension == ".txt" and _is_table(request):
        return READERS["csv"]
    for reader in READERS.values():
        if request.extension in reader.extensions:
            return reader
    raise UserError(
        f"Cannot tell the format of {request.name} from its extension. "
        f"Set the source's `format` to one of {', '.join(READERS)}."
    )
