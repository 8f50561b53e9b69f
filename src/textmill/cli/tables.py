"""Prints a query's rows as a table, CSV or JSON."""

from __future__ import annotations

import csv
import re
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from duckdb import DuckDBPyRelation

from textmill.progress import printable
from textmill.warehouse.queries import identifier

if TYPE_CHECKING:
    import pyarrow as pa

_TABLE_ROWS, _WORDS_SHOWN = 1000, 6
_WIDTH_WITHOUT_TERMINAL = 100_000
# A spreadsheet runs a cell that starts like this as a formula.
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
# Strings are matched too, so that the words are left alone inside them.
_NOT_IN_JSON = re.compile(r'("[^"\\]*(?:\\.[^"\\]*)*")|NaN|-?Infinity')
_NUMBER = re.compile(r"-(\d+([.,]\d+)?(e[+-]?\d+)?|inf)")


def print_rows(rows: DuckDBPyRelation, format: str) -> None:
    # Reading through a subquery gives repeated column names a suffix.
    if len({name.lower() for name in rows.columns}) < len(rows.columns):
        renamed = rows.query("_result", "from (from _result)")
        assert renamed is not None
        rows = renamed
    printers = {"table": _print_table, "csv": _print_csv, "json": _print_json}
    printers[format](rows)


def with_words_in_short(rows: pa.Table) -> pa.Table:
    """Of the column `words`, the weightiest as one text."""
    short = [
        ", ".join(f"{each['word']} {each['weight']:+.2f}" for each in (words or ())[:_WORDS_SHOWN])
        for words in rows["words"].to_pylist()
    ]
    return rows.set_column(rows.column_names.index("words"), "words", [short])


def _stream(rows: DuckDBPyRelation) -> Iterator[tuple[Any, ...]]:
    for batch in rows.to_arrow_reader(4096):
        yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)


def _as_text(rows: DuckDBPyRelation) -> DuckDBPyRelation:
    return rows.project(", ".join(f"{identifier(name)}::varchar" for name in rows.columns))


def _print_table(rows: DuckDBPyRelation) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    def cell(value: str | None) -> Text:
        if value is None:
            return Text("NULL", "dim")
        return Text(printable(value.replace("\r\n", "\n")))

    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for name in rows.columns:
        table.add_column(Text(printable(name)), overflow="fold")
    shown = _as_text(rows).limit(_TABLE_ROWS + 1).fetchall()
    for row in shown[:_TABLE_ROWS]:
        table.add_row(*map(cell, row))
    Console(width=None if sys.stdout.isatty() else _WIDTH_WITHOUT_TERMINAL).print(table)
    if len(shown) > _TABLE_ROWS:
        print(f"Only the first {_TABLE_ROWS:,} rows are shown. `--format csv` gives all.")


def _print_csv(rows: DuckDBPyRelation) -> None:
    def inert(cell: str | None) -> str | None:
        return f"'{cell}" if cell and _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell

    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(map(inert, rows.columns))
    writer.writerows(map(inert, row) for row in _stream(_as_text(rows)))


def _print_json(rows: DuckDBPyRelation) -> None:
    values = [f"{name} := {name}" for name in map(identifier, rows.columns)]
    opening = "["
    for (record,) in _stream(rows.project(f"to_json(struct_pack({', '.join(values)}))")):
        sys.stdout.write(opening + _NOT_IN_JSON.sub(lambda match: match[1] or "null", record))
        opening = ",\n"
    print("[]" if opening == "[" else "]")
