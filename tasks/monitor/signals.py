"""What drift is measured on: a few numbers for each row of a sample, and no text."""

import numpy as np
import pyarrow as pa

from textmill.models.scorer import Scorer
from textmill.models.tokenizer import text_rows

SAMPLE_ROWS = 500


def with_text(sample: pa.Table) -> pa.Table:
    return sample.filter(sample["_text_hash"].is_valid())


def signals_of(scorer: Scorer, sample: pa.Table, outputs: pa.Table) -> pa.Table:
    """`outputs` are of the rows `with_text`. The others have a length of 0, and nothing else."""
    texts = with_text(sample)
    empty = pa.table({"text_length": np.zeros(len(sample) - len(texts), np.int64)})
    if not outputs:
        return empty.append_column("_text_hash", pa.nulls(len(empty), pa.string()))
    batch, rules = scorer.tokenizer.tokens(rows := text_rows(texts)), scorer.tokenizer.rules
    unknown = np.bincount(batch.row_of_token, batch.ids == rules.unknown_id, len(batch))
    signals = {
        **scorer.objective.gist(outputs),
        "text_length": pa.array([sum(map(len, row)) for row in rows], pa.int64()),
        "unknown_token_rate": unknown / np.maximum(batch.lengths, 1),
        "_text_hash": texts["_text_hash"].cast(pa.string()),
    }
    return joined([pa.table(signals), empty])


def joined(samples: list[pa.Table]) -> pa.Table:
    return pa.concat_tables(samples, promote_options="default")
