"""The one batch type, from the feature cache to the engines."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Ints = NDArray[np.integer[Any]]
Floats = NDArray[np.floating[Any]]


def offsets_of(lengths: Ints) -> Ints:
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def ranges(starts: Ints, lengths: Ints) -> Ints:
    """Ranges of numbers, one after another."""
    offsets = offsets_of(lengths)
    return np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], lengths)


@dataclass(frozen=True)
class TokenBatch:
    """Rows of tokens without padding: row `i` is `ids[offsets[i]:offsets[i + 1]]`."""

    ids: Ints
    segments: Ints
    offsets: Ints
    marks: Mapping[str, Ints] = field(default_factory=dict)
    """Whatever else a task knows of each token, by name."""

    @classmethod
    def from_arrow(cls, rows: pa.RecordBatch) -> TokenBatch:
        """A view of the list columns, with no copy."""
        offsets = rows["ids"].offsets.to_numpy()
        lists = (each.name for each in rows.schema if pa.types.is_large_list(each.type))
        flat = {name: rows[name].flatten().to_numpy() for name in lists}
        offsets = offsets - offsets[0] if offsets[0] else offsets
        return cls(flat.pop("ids"), flat.pop("segments"), offsets, flat)

    @classmethod
    def concat(cls, batches: Sequence[TokenBatch]) -> TokenBatch:
        return cls(
            np.concatenate([batch.ids for batch in batches]),
            np.concatenate([batch.segments for batch in batches]),
            offsets_of(np.concatenate([batch.lengths for batch in batches])),
            {name: np.concatenate([b.marks[name] for b in batches]) for name in batches[0].marks},
        )

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> Ints:
        return np.diff(self.offsets)

    @property
    def row_of_token(self) -> Ints:
        return np.repeat(np.arange(len(self)), self.lengths)

    @property
    def positions(self) -> Ints:
        """Each token's place in its row."""
        return np.arange(len(self.ids)) - np.repeat(self.offsets[:-1], self.lengths)

    def take(self, rows: Ints) -> TokenBatch:
        starts = self.offsets[rows]
        lengths = self.offsets[rows + 1] - starts
        return self.take_tokens(ranges(starts, lengths), lengths)

    def take_tokens(self, tokens: Ints, lengths: Ints) -> TokenBatch:
        marks = {name: values[tokens] for name, values in self.marks.items()}
        return TokenBatch(self.ids[tokens], self.segments[tokens], offsets_of(lengths), marks)

    def pieces(self, token_budget: int) -> list[Ints]:
        """Row numbers by length, in groups of about `token_budget` tokens at most."""
        order = np.argsort(self.lengths, kind="stable")
        piece_of_row = (np.cumsum(self.lengths[order]) - 1) // token_budget
        return np.split(order, np.flatnonzero(np.diff(piece_of_row)) + 1)

    def same_length_groups(self, token_budget: int) -> Iterator[Ints]:
        """Row numbers in groups that need no padding, the longest rows first."""
        lengths = self.lengths
        order = np.argsort(-lengths, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(lengths[order])) + 1):
            if len(rows):
                groups = -(-len(rows) * int(lengths[rows[0]]) // token_budget)
                yield from np.array_split(rows, min(groups, len(rows)))

    def padded(self, pad_id: int = 0) -> dict[str, NDArray[np.int64]]:
        """The rectangular inputs that transformers and ONNX graphs take."""
        lengths = self.lengths
        mask = np.arange(lengths.max()) < lengths[:, None]
        ids, segments = np.full(mask.shape, pad_id, np.int64), np.zeros(mask.shape, np.int64)
        ids[mask], segments[mask] = self.ids, self.segments
        return {
            "input_ids": ids,
            "attention_mask": mask.astype(np.int64),
            "token_type_ids": segments,
        }
