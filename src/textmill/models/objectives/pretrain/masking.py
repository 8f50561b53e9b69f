"""Chooses the tokens to predict, anew for each batch."""

from dataclasses import replace

import numpy as np

from textmill.models.batch import Ints, TokenBatch
from textmill.models.tokenizer import Tokenizer
from textmill.spec.modelling import Masking

IGNORED = -100
# More pieces than this are a phrase in a script with no spaces, and are masked one by one.
_LONGEST_WORD = 6
_MASKED, _MASKED_OR_RANDOM = 0.8, 0.9


class Masker:
    def __init__(self, tokenizer: Tokenizer, settings: Masking) -> None:
        assert tokenizer.rules.mask_id is not None
        self._settings, self._mask_id, pieces = settings, tokenizer.rules.mask_id, tokenizer.pieces
        self._is_ordinary = ~np.isin(np.arange(len(pieces)), tokenizer.rules.special_ids)
        self._ordinary_ids = np.flatnonzero(self._is_ordinary)
        self._continues = np.zeros(len(pieces), bool)
        if settings.whole_words:
            self._continues = np.array(continuing_pieces(pieces))

    def choose(self, batch: TokenBatch, rng: np.random.Generator) -> Ints:
        """Token numbers. A row gives at least one word, unless each is longer than the cap."""
        tokens = np.flatnonzero(self._is_ordinary[batch.ids])
        opens = ~self._continues[batch.ids[tokens]] | (np.diff(tokens, prepend=-2) > 1)
        opens |= np.diff(batch.row_of_token[tokens], prepend=-1) > 0
        word_of_token = np.cumsum(opens) - 1
        opens |= np.bincount(word_of_token)[word_of_token] > _LONGEST_WORD
        word_of_token, rows = np.cumsum(opens) - 1, batch.row_of_token[tokens[opens]]
        sizes, cap = np.bincount(word_of_token), self._settings.max_per_sequence or len(tokens)
        # Rounding at random keeps the share right in short rows.
        wanted = np.bincount(rows, sizes, len(batch)) * self._settings.probability
        wanted = np.clip(np.floor(wanted + rng.random(len(batch))), 1, cap)
        order = np.lexsort((rng.random(len(rows)), sizes > cap, rows))
        sizes = sizes[order]
        before = np.cumsum(sizes) - sizes
        before -= before[np.searchsorted(rows, rows)]
        fits = ((before == 0) | (before + sizes / 2 <= wanted[rows])) & (before + sizes <= cap)
        return tokens[np.isin(word_of_token, order[fits])]

    def hide(self, batch: TokenBatch, chosen: Ints, rng: np.random.Generator | None) -> TokenBatch:
        """With the mark `label`. With `rng`, a tenth become random tokens and a tenth stay."""
        ids, labels = batch.ids.copy(), np.full(len(batch.ids), IGNORED)
        labels[chosen], ids[chosen] = batch.ids[chosen], self._mask_id
        if rng:
            draws, random = rng.random(len(chosen)), rng.choice(self._ordinary_ids, len(chosen))
            others = np.where(draws < _MASKED_OR_RANDOM, random, labels[chosen])
            ids[chosen] = np.where(draws < _MASKED, ids[chosen], others)
        return replace(batch, ids=ids, marks={"label": labels})


def continuing_pieces(pieces: list[str]) -> list[bool]:
    """WordPiece marks the pieces that go on, and the others those that start a word."""
    starts = sum(piece.startswith(("▁", "Ġ")) for piece in pieces)
    if sum(piece.startswith("##") for piece in pieces) >= starts:
        return [piece.startswith("##") for piece in pieces]
    return [not piece.startswith(("▁", "Ġ")) for piece in pieces]
