"""What a reader is asked to read."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import TextIO, TypeVar

from textmill.errors import UserError
from textmill.spec.source import Source
from textmill.tasks.ingest.archives import COMPRESSED

RECORD_LIMIT = 32 << 20
"""In characters."""
BATCH_ROWS = 16_384
_BATCH_CHARACTERS = 16 << 20

T = TypeVar("T")


@dataclass(frozen=True)
class Request:
    name: str
    path: Path
    options: Source
    expected_columns: frozenset[str]
    """Case-folded names that the pipeline uses or the source has. They help to find a header."""
    text_columns: frozenset[str]
    """Those of them that hold the pipeline's texts."""
    reject: Callable[[int, str, str], None]
    """Takes the line, the reason and the raw text of a record that cannot be used."""

    @property
    def extension(self) -> str:
        name = PurePosixPath(self.name.lower())
        return (name.with_suffix("") if name.suffix in COMPRESSED else name).suffix

    @property
    def first_line(self) -> int:
        return (self.options.skip or 0) + 1

    @contextmanager
    def text(self) -> Iterator[TextIO]:
        """The file from `first_line` on, with its line ends as they are."""
        encoding = self.options.encoding
        try:
            with self.path.open(
                encoding="utf-8-sig" if encoding == "utf-8" else encoding, newline=""
            ) as file:
                for _ in islice(self.lines_of(file), self.first_line - 1):
                    pass
                yield file
        except UnicodeError as error:
            raise UserError(
                f"{self.name} is not valid {encoding} text ({getattr(error, 'reason', error)}). "
                "Save it as UTF-8, or set the source's `encoding`, such as cp1252 or utf-16."
            ) from None

    def lines_of(self, file: TextIO) -> Iterator[str]:
        while line := file.readline(RECORD_LIMIT + 1):
            yield self.within_limit(line)

    def lines(self) -> Iterator[str]:
        with self.text() as file:
            yield from self.lines_of(file)

    def within_limit(self, record: str) -> str:
        if len(record) > RECORD_LIMIT:
            raise UserError(
                f"{self.name} has a record that is over the limit of {RECORD_LIMIT:,} characters. "
                f"It holds {record[:40]!r}."
            )
        return record


def in_batches(records: Iterable[tuple[T, int]]) -> Iterator[list[T]]:
    """Group records, each given with its size, so that a group takes bounded memory."""
    batch, characters = [], 0
    for record, size in records:
        batch.append(record)
        characters += size
        if len(batch) == BATCH_ROWS or characters > _BATCH_CHARACTERS:
            yield batch
            batch, characters = [], 0
    if batch:
        yield batch
