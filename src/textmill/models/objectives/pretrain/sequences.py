"""Packs each document's sentences into sequences that fill the model's length."""

from itertools import pairwise

import numpy as np

from textmill.models.batch import Ints, TokenBatch, offsets_of, ranges
from textmill.models.examples import Features
from textmill.models.folder import Tokenization


class Sequences:
    """Each is a document's number, and the start, middle and end of a run of its tokens.

    The middle is the start of a sentence, where the run has more than one.
    """

    def __init__(self, documents: Features, rules: Tokenization, in_halves: bool) -> None:
        self._documents, self._rules = documents, rules
        room = rules.max_length - len(rules.prefix + rules.suffix + rules.separator * in_halves)
        found = []
        for rows, batch in documents.batches(256):
            for row, (start, end) in zip(rows, pairwise(batch.offsets), strict=True):
                bounds = np.append(np.flatnonzero(batch.marks["sentence"][start:end]), end - start)
                found += [(row, *span) for span in _pack(bounds, room)]
        self._spans = np.array(found, np.int64).reshape(-1, 4)

    def __len__(self) -> int:
        return len(self._spans)

    def whole(self, rows: Ints) -> TokenBatch:
        spans = self._spans[rows]
        return self._joined([self._documents.take(spans[:, 0], spans[:, [1, 3]])])

    def in_halves(self, rows: Ints, rng: np.random.Generator) -> tuple[TokenBatch, Ints]:
        """Pairs, and for each whether its second half is from another document instead."""
        spans, others = self._spans[rows], self._spans[rng.integers(len(self), size=len(rows))]
        sizes = np.minimum(spans[:, 3] - spans[:, 2], others[:, 3] - others[:, 2])
        swapped = (rng.random(len(rows)) < 0.5) & (others[:, 0] != spans[:, 0]) & (sizes > 0)
        others[:, 3] = others[:, 2] + sizes
        second = np.where(swapped[:, None], others, spans)
        halves = [
            self._documents.take(spans[:, 0], spans[:, 1:3]),
            self._documents.take(second[:, 0], second[:, 2:]),
        ]
        return self._joined(halves), swapped.astype(np.int64)

    def _joined(self, texts: list[TokenBatch]) -> TokenBatch:
        rules, count = self._rules, len(texts[0])

        def repeated(ids: list[int]) -> tuple[Ints, Ints]:
            return np.tile(ids, count), np.full(count, len(ids))

        parts = [repeated(rules.prefix), (texts[0].ids, texts[0].lengths)]
        if len(texts) == 2:
            parts += [repeated(rules.separator), (texts[1].ids, texts[1].lengths)]
        parts.append(repeated(rules.suffix))
        offsets = offsets_of(np.sum([lengths for _, lengths in parts], axis=0))
        ids, segments = np.zeros((2, offsets[-1]), np.int64)
        starts = offsets[:-1]
        for number, (values, lengths) in enumerate(parts):
            places = ranges(starts, lengths)
            ids[places], segments[places], starts = values, number > 2, starts + lengths
        return TokenBatch(ids, segments, offsets)


def _pack(bounds: Ints, room: int) -> list[tuple[int, int, int]]:
    """A sentence is cut only if it is longer than a sequence."""
    spans, start = [], 0
    while start < bounds[-1]:
        first, last = np.searchsorted(bounds, [start, start + room], side="right")
        end = int(bounds[last - 1]) if last > first else start + room
        middle = bounds[(first + last) // 2 - 1] if last - first > 1 else (start + end + 1) // 2
        spans.append((start, int(middle), end))
        start = end
    return spans
