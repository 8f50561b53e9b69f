"""The one batch type, from the feature cache to the engines."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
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


@dataclass(frozen=True)
class TokenBatch:
    """Rows of tokens without padding: row `i` is `ids[offsets[i]:offsets[i + 1]]`."""

    ids: Ints
    segments: Ints
    offsets: Ints

    @classmethod
    def from_arrow(cls, rows: pa.RecordBatch) -> TokenBatch:
        """A view of `ids` and `segments` list columns, with no copy."""
        offsets = rows["ids"].offsets.to_numpy()
        ids, segments = (rows[name].flatten().to_numpy() for name in ("ids", "segments"))
        return cls(ids, segments, offsets - offsets[0] if offsets[0] else offsets)

    @classmethod
    def concat(cls, batches: Sequence[TokenBatch]) -> TokenBatch:
        return cls(
            np.concatenate([batch.ids for batch in batches]),
            np.concatenate([batch.segments for batch in batches]),
            offsets_of(np.concatenate([batch.lengths for batch in batches])),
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
        offsets = offsets_of(lengths)
        tokens = np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], lengths)
        return TokenBatch(self.ids[tokens], self.segments[tokens], offsets)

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


def in_row_order(groups: Sequence[Ints], outputs: Sequence[Floats]) -> Floats:
    """Join outputs that were computed group by group."""
    return np.concatenate(outputs)[np.argsort(np.concatenate(groups))]
