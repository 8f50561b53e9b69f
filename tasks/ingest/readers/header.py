"""Finds the header among a table's first rows, below any title."""

import re
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeVar

from textmill.errors import UserError
from textmill.progress import log
from textmill.tasks.ingest.readers.records import Width
from textmill.tasks.ingest.readers.request import Request

SAMPLE_ROWS = 200
AROUND_A_NAME = ' \t"\ufeff'
_MOST_TITLE_ROWS = 20
_LONGEST_NAME = 100

Way = TypeVar("Way", bound=Hashable)


class NoHeaderError(UserError):
    pass


@dataclass(frozen=True)
class Row:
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

    def known(self, request: Request) -> int:
        return len(request.expected_columns & {name.casefold() for name in self.names})


def plain_name(field: str) -> str:
    """Without what differs between the headers of files that were joined."""
    # For these two letters alone, Python's lower case is not Arrow's.
    return field.strip(AROUND_A_NAME).replace("İ", "i").replace("Σ", "σ").lower()


def is_header_again(fields: Iterable[str], plain_names: list[str], place: str) -> bool:
    """It is where files were joined. The first field mostly settles it."""
    plain = map(plain_name, fields)
    first = next(plain, None)
    if len(plain_names) < 2 or first not in plain_names:
        return False
    names = [first, *plain]
    if sorted(filter(None, names)) != sorted(filter(None, plain_names)):
        return False
    if any(new != old for new, old in zip(names, plain_names, strict=False)):
        raise UserError(
            f"{place}: the header comes again, with its columns in another order. Keep the "
            "files that were joined here apart."
        )
    return True


def share_that_fits(rows: list[Row], columns: int) -> float:
    return sum(Width(columns, columns).fits(row.fields) for row in rows) / len(rows) if rows else 1


def find_header(request: Request, tables: dict[Way, list[Row]]) -> tuple[Way, Row]:
    """The best of several ways to split the same lines into rows, and its header."""
    most = 1 if request.options.skip is not None else _MOST_TITLE_ROWS
    merits: dict[tuple[Way, int], tuple[int, bool, int, int]] = {}
    starts_with_names = any(rows[0].known(request) for rows in tables.values())
    for way, rows in tables.items():
        for index, row in enumerate(rows[:most]):
            known, columns = row.known(request), len(row.names)
            if index and not _are_titles(rows[:index], row, known):
                continue
            fits = columns > 1 and share_that_fits(rows[index + 1 :], columns) >= 0.8
            # A text may happen to name columns too, but the rows below do not fit it.
            if index == 0 or fits or (known and not starts_with_names):
                merits[way, index] = (known, fits, -row.start, columns)
    way, index = max(merits, key=merits.__getitem__)
    header, data = tables[way][index], tables[way][index + 1 :]
    if (
        request.options.header is None
        and not header.known(request)
        and _looks_like_data(header, data)
    ):
        raise NoHeaderError(
            f"{request.name} seems to have no header: line {header.start + request.first_line} "
            f"looks like data ({', '.join(repr(name[:30]) for name in header.names[:4])}). Name "
            "the columns with the source's `columns`, or set `header: true`."
        )
    if index:
        log.info(
            "ingest: %s: skipping the title %r", request.name, " ".join(tables[way][0].names)[:80]
        )
    return way, header


def _are_titles(above: list[Row], header: Row, known_names: int) -> bool:
    gaps = [upper.end < lower.start for upper, lower in pairwise([*above, header])]
    # Some programs write a blank line after every row.
    set_apart = gaps[-1] and not (len(gaps) > 1 and all(gaps) and above[0].filled == header.filled)
    if known_names > 1 or (known_names and set_apart):
        return True
    # A lone word is more likely the header of a file with one column.
    lone_word = len(above[0].fields) == 1 and re.fullmatch(r"\w+", above[0].names[0])
    if lone_word and not set_apart and not known_names:
        return False
    return all(row.filled < header.filled for row in above)


def _looks_like_data(header: Row, data: list[Row]) -> bool:
    others = [row.names for row in data if row.names != header.names]
    return any(
        len(name) > _LONGEST_NAME
        or re.fullmatch(r"[-+]?\d[\d.,/: -]*", name)
        or (len(name.split()) > 3 and name.endswith((".", "!")))
        or (name and any(names[column : column + 1] == [name] for names in others))
        for column, name in enumerate(header.names)
    )
