"""Splits delimited lines into records, so that one stray quote costs no other record."""

import csv
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from textmill.tasks.ingest.readers.request import RECORD_LIMIT

csv.field_size_limit(max(RECORD_LIMIT, csv.field_size_limit()))

NO_DELIMITER = "\x1f"
"""For a file of one column: ASCII's unit separator, which texts do not have."""


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quote: str
    space_after_delimiter: bool = False

    def reader(self, lines: Iterable[str], strict: bool = True) -> Any:
        return csv.reader(
            lines,
            delimiter=self.delimiter,
            quotechar=self.quote or None,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            skipinitialspace=self.space_after_delimiter,
            strict=strict,
        )

    def split_plainly(self, line: str) -> list[str]:
        return line.rstrip("\r\n").split(self.delimiter)


@dataclass(frozen=True)
class Width:
    least: int
    most: int

    def fits(self, fields: list[str]) -> bool:
        """Empty fields at the end come from a trailing separator, and do not count."""
        return len(fields) >= self.least and not "".join(fields[self.most :]).strip()


class Records:
    """Yields each record's fields, or None where its quotes do not follow the rules."""

    def __init__(self, lines: Iterator[str], dialect: Dialect, block: Iterable[str] = ()) -> None:
        """With a `block`, only its records are read, and `lines` just complete the last of them."""
        self._lines, self._dialect = lines, dialect
        self._unread = deque(block)
        self._to_the_end = not self._unread
        self._reader = dialect.reader(self._take())
        self.raw: list[str] = []
        """The lines of the latest record."""

    def _take(self) -> Iterator[str]:
        while line := self._unread.popleft() if self._unread else next(self._lines, ""):
            self.raw.append(line)
            yield line

    def __iter__(self) -> Iterator[list[str] | None]:
        while self._to_the_end or self._unread:
            self.raw = []
            try:
                yield next(self._reader)
            except StopIteration:
                return
            except csv.Error:
                yield None

    def keep_first_line_only(self) -> None:
        """The latest record's quote was stray, so the lines that it swallowed are read again."""
        self._unread.extendleft(reversed(self.raw[1:]))
        del self.raw[1:]
        self._reader = self._dialect.reader(self._take())
