"""What a reader is asked to read."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from textmill.errors import UserError
from textmill.spec.schema import Source

RECORD_LIMIT = 32 << 20
"""In characters."""
BATCH_ROWS = 16_384
BATCH_CHARACTERS = 16 << 20


@dataclass(frozen=True)
class Request:
    name: str
    path: Path
    options: Source
    expected_columns: frozenset[str]
    """Case-folded names that the pipeline uses or the source has. They help to find a header."""
    reject: Callable[[int, str, str], None]
    """Takes the line, the reason and the raw text of a record that cannot be used."""

    @property
    def first_line(self) -> int:
        return (self.options.skip or 0) + 1

    def lines(self) -> Iterator[str]:
        """The file's lines with their ends, from `first_line` on."""
        encoding = self.options.encoding
        codec = "utf-8-sig" if encoding == "utf-8" else encoding
        try:
            with self.path.open(encoding=codec, newline="") as file:
                lines = iter(lambda: file.readline(RECORD_LIMIT + 1), "")
                for number, line in islice(enumerate(lines, 1), self.first_line - 1, None):
                    if len(line) > RECORD_LIMIT:
                        raise self.too_long(number)
                    yield line
        except UnicodeError as error:
            raise UserError(
                f"{self.name} is not valid {encoding} text ({getattr(error, 'reason', error)}). "
                "Save it as UTF-8, or set the source's `encoding`, such as cp1252 or utf-16."
            ) from None

    def too_long(self, line: int) -> UserError:
        return UserError(
            f"{self.name}, line {line}: a record is over the limit of {RECORD_LIMIT:,} characters."
        )
