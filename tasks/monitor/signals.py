"""What drift is measured on: a few numbers for each row of a sample, and no text."""

import numpy as np
import pyarrow as pa

from textmill.models.scorer import Scorer
from textmill.models.tokenizer import text_rows

SAMPLE_ROWS = 500


def signals_of(scorer: Scorer, texts: pa.Table, outputs: pa.Table) -> pa.Table:
    rows = text_rows(texts)
    batch, rules = scorer.tokenizer.tokens(rows), scorer.tokenizer.rules
    unknown = np.bincount(batch.row_of_token, batch.ids == rules.unknown_id, len(batch))
    return pa.table(
        {
            **scorer.objective.gist(outputs),
            "text_length": pa.array([sum(map(len, row)) for row in rows], pa.int64()),
            "unknown_token_rate": unknown / np.maximum(batch.lengths, 1),
            "_text_hash": texts["_text_hash"].cast(pa.string()),
        }
    )
