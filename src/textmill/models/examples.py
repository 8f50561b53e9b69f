"""Labelled rows, whose tokens stay on disk until a batch takes them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from textmill.models.batch import Floats, Ints, TokenBatch, ranges

Run = Callable[[TokenBatch], Floats]
"""A network or an engine."""
_ROWS_IN_MEMORY = 4096


@dataclass(frozen=True)
class Features:
    chunks: list[TokenBatch]
    chunk_of_row: Ints
    row_in_chunk: Ints
    keys: pa.ChunkedArray | None = None
    """Each row's text hash, where the rows come from the cache."""

    @classmethod
    def of(cls, batch: TokenBatch) -> Features:
        return cls([batch], np.zeros(len(batch), np.int64), np.arange(len(batch)))

    def __len__(self) -> int:
        return len(self.chunk_of_row)

    def subset(self, rows: Ints) -> Features:
        keys = None if self.keys is None else self.keys.take(rows)
        return Features(self.chunks, self.chunk_of_row[rows], self.row_in_chunk[rows], keys)

    def take(self, rows: Ints, spans: Ints | None = None) -> TokenBatch:
        """Whole rows or, with a start and an end for each, those parts of them."""
        chunks, pieces = self.chunk_of_row[rows], []
        for number in np.unique(chunks):
            chunk, chosen = self.chunks[number], chunks == number
            places = self.row_in_chunk[rows[chosen]]
            if spans is None:
                pieces.append(chunk.take(places))
            else:
                starts, ends = spans[chosen].T
                tokens = ranges(chunk.offsets[places] + starts, ends - starts)
                pieces.append(chunk.take_tokens(tokens, ends - starts))
        return TokenBatch.concat(pieces).take(np.argsort(np.argsort(chunks, kind="stable")))

    def batches(self, size: int = _ROWS_IN_MEMORY) -> Iterator[tuple[Ints, TokenBatch]]:
        for start in range(0, len(self), size):
            rows = np.arange(start, min(start + size, len(self)))
            yield rows, self.take(rows)

    def outputs(self, run: Run) -> Floats:
        return np.concatenate([run(batch) for _, batch in self.batches()])


@dataclass(frozen=True)
class Examples:
    inputs: list[Features]
    """One for each text of a row that is encoded by itself. A pair for a classifier is one."""
    labels: list[str]
    """A class's name, and JSON for the other tasks."""

    def __len__(self) -> int:
        return len(self.labels)

    def first(self, count: int) -> Examples:
        return self.subset(np.arange(min(count, len(self))))

    def subset(self, rows: Ints) -> Examples:
        labels = [self.labels[row] for row in rows]
        return Examples([each.subset(rows) for each in self.inputs], labels)
