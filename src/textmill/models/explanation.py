"""Which words drove a prediction: how far the model's answer falls without each."""

import numpy as np
import pyarrow as pa

from textmill.errors import UserError
from textmill.models.backends import Row
from textmill.models.batch import Floats
from textmill.models.engine import Engine
from textmill.models.objectives.objective import RowObjective
from textmill.models.scorer import Scorer

# Each word costs a run of the whole text.
MOST_WORDS = 512
_WORD = pa.struct(
    {
        "word": pa.string(),
        "weight": pa.float32(),
        "side": pa.int8(),
        "start": pa.int32(),
        "end": pa.int32(),
    }
)


def weigh_words(scorer: Scorer, exact: Engine, rows: list[Row], answers: Floats) -> pa.Array:
    """For each row, its words by the size of their weight. `side` is 1 in a pair's second text."""
    objective, tokenizer, explained = scorer.objective, scorer.tokenizer, []
    if not isinstance(objective, RowObjective):
        raise UserError("Only `classify`, `multilabel` and `regress` have a prediction to explain.")
    for row, answer in zip(rows, answers, strict=True):
        words = [
            (side, start, end)
            for side, text in enumerate(row)
            for start, end in tokenizer.word_spans(text, MOST_WORDS)
        ]
        shortened = [
            (*row[:side], row[side][:start] + row[side][end:], *row[side + 1 :])
            for side, start, end in words
        ]
        strengths = objective.strength(exact.run(tokenizer.tokens([row, *shortened])), answer)
        weights = strengths[0] - strengths[1:]
        weighed = [
            (row[side][start:end], weight, side, start, end)
            for (side, start, end), weight in zip(words, weights, strict=True)
        ]
        explained.append([weighed[place] for place in np.argsort(-np.abs(weights), kind="stable")])
    return pa.array(explained, pa.list_(_WORD))
