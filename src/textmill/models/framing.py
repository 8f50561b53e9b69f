"""Fits rows of any length to a model: long ones become windows, whose outputs are merged again."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from textmill.models.batch import Floats, Ints, TokenBatch, offsets_of, ranges
from textmill.models.folder import Tokenization

# A token at a window's edge sees context on one side only, so it takes its output from the next.
_OVERLAP_SHARE = 0.25


@dataclass(frozen=True)
class Windows:
    batch: TokenBatch
    row_of_window: Ints
    kept: NDArray[np.bool_]
    """For each token, whether its output is used. Those that are, are the rows' tokens in order."""


def split(batch: TokenBatch, rules: Tokenization) -> Windows:
    """Each long row as evenly spread windows of the full length, each with the special tokens."""
    if not len(batch) or batch.lengths.max() <= rules.max_length:
        return Windows(batch, np.arange(len(batch)), np.ones(len(batch.ids), bool))
    before, after = len(rules.prefix), len(rules.suffix)
    room = rules.max_length - before - after
    stride = room - int(room * _OVERLAP_SHARE) * (rules.outputs_per == "token")
    excess = np.maximum(batch.lengths - rules.max_length, 0)
    counts = -(-excess // stride) + 1
    row = np.repeat(np.arange(len(batch)), counts)
    number, last = ranges(np.zeros_like(counts), counts), counts[row] - 1

    def shift(window: Ints) -> Ints:
        return np.asarray(excess[row] * window // np.maximum(last, 1))

    lengths = np.minimum(batch.lengths, rules.max_length)[row]
    window = np.repeat(np.arange(len(row)), lengths)
    place = ranges(np.zeros_like(lengths), lengths)
    in_body = (place >= before) & (place < lengths[window] - after)
    place = place + np.where(
        in_body, shift(number)[window], (place >= before) * excess[row][window]
    )
    # Neighbours part in the middle of their overlap.
    start = np.where(number, before + (shift(number - 1) + shift(number) + room) // 2, 0)
    end = np.where(number < last, np.roll(start, -1), batch.lengths[row])
    kept = (start[window] <= place) & (place < end[window])
    return Windows(batch.take_tokens(batch.offsets[row][window] + place, lengths), row, kept)


class Runs:
    """A batch as runs of one length, which need no padding, so that no row affects another."""

    def __init__(
        self, batch: TokenBatch, rules: Tokenization, token_budget: int, mixed: bool = False
    ) -> None:
        """`mixed` is for a model that needs no padding for rows of different lengths either."""
        self._rules, self._windows = rules, split(batch, rules)
        rows = self._windows.batch
        self.groups = list((rows.pieces if mixed else rows.same_length_groups)(token_budget))
        self._opens_row = np.diff(self._windows.row_of_window, prepend=-1) > 0

    def tokens(self, group: Ints) -> TokenBatch:
        return self._windows.batch.take(group)

    def rows_in(self, group: Ints) -> int:
        return int(self._opens_row[group].sum())

    def join(self, outputs: list[Floats]) -> Floats:
        """The groups' outputs as one vector for each row, token or mask of the batch, in order."""
        flat = np.concatenate([each.reshape(-1, each.shape[-1]) for each in outputs])
        order, counts = np.concatenate(self.groups), count_outputs(self._windows.batch, self._rules)
        starts = offsets_of(counts[order])[:-1][np.argsort(order)]
        ordered: Floats = flat[ranges(starts, counts)]
        if self._opens_row.all():
            return ordered
        if self._rules.outputs_per == "token":
            return ordered[self._windows.kept]
        sums = np.add.reduceat(ordered, np.flatnonzero(self._opens_row))
        return sums / np.bincount(self._windows.row_of_window)[:, None].astype(np.float32)


def count_outputs(batch: TokenBatch, rules: Tokenization) -> Ints:
    """How many vectors a model gives for each row."""
    if rules.outputs_per == "mask":
        return np.bincount(batch.row_of_token[batch.ids == rules.mask_id], minlength=len(batch))
    return batch.lengths if rules.outputs_per == "token" else np.ones(len(batch), np.int64)
