import random

import core
import numpy as np
import pytest
import tiny
import transformers

from textmill.models.batch import TokenBatch
from textmill.models.tokenizer import Tokenizer


def python_only_tokenizer(folder):
    (folder / "vocab.txt").write_text("\n".join(tiny.VOCABULARY))
    return transformers.BertJapaneseTokenizer(folder / "vocab.txt")


@pytest.mark.parametrize("fast", [True, False])
@pytest.mark.parametrize("width", [1, 2])
def test_ids_segments_and_cuts_match_transformers(tmp_path, encoder, fast, width):
    theirs = tiny.tokenizer() if fast else python_only_tokenizer(tmp_path)
    assert theirs.is_fast == fast
    theirs.save_pretrained(tmp_path / "saved")
    rng, words = random.Random(0), [*tiny.WORDS, "unseen", "Ünï", "[SEP]"]
    rows = [
        tuple(
            " ".join(rng.choices(words, k=rng.choice([1, 3, 5, 8, 14, 15]))) for _ in range(width)
        )
        for _ in range(200)
    ]
    rows.append(("win " * 5000, "cash")[:width])
    rules = core.tokenizer(encoder, max_length=16).rules
    ours = Tokenizer.load(tmp_path / "saved", rules).encode(rows).to_pylist()
    for row, found in zip(rows, ours, strict=True):
        expected = theirs(*row, truncation=True, max_length=16, return_token_type_ids=True)
        assert found == {
            "ids": expected["input_ids"],
            "segments": expected["token_type_ids"],
            "truncated": len(theirs(*row)["input_ids"]) > 16,
        }


def test_a_batch_keeps_its_rows_through_grouping_and_padding(encoder):
    rng = np.random.default_rng(0)
    rows = [("win " * rng.integers(1, 30),) for _ in range(300)]
    tokens = core.tokenizer(encoder).encode(rows).slice(7)
    batch = TokenBatch.from_arrow(tokens)
    groups = list(batch.same_length_groups(token_budget=40))
    assert sorted(np.concatenate(groups)) == list(range(len(batch)))
    for group in groups:
        assert (
            batch.take(group).padded()["input_ids"].tolist()
            == tokens["ids"].take(group).to_pylist()
        )
