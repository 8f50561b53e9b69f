"""A short look at the examples, before any time is spent on training."""

import unicodedata

import pyarrow as pa

from textmill.models.backends import Row
from textmill.models.batch import TokenBatch
from textmill.models.tokenizer import Tokenizer, text_rows
from textmill.progress import log
from textmill.warehouse.manifest import Part
from textmill.warehouse.queries import query
from textmill.warehouse.workspace import Workspace

_SAMPLE_ROWS = 2000
_SUMMARY = (
    "{duplicate_rows:,} duplicate rows, {share_cut:.1%} of texts cut, "
    "{unknown_token_rate:.1%} unknown tokens"
)
_WARNINGS = {
    "rows_with_no_text": (0, "{:,} rows have no text, and are left out of training."),
    "rows_with_no_label": (0, "{:,} rows have no label, and are left out of training."),
    "texts_with_conflicting_labels": (0, "{:,} training texts have more than one label."),
    "validation_rows_trained_on": (0, "{:,} validation rows have a text that is also trained on."),
    "test_rows_trained_on": (0, "{:,} test rows have a text that is also trained on."),
    "share_cut": (
        0.1,
        "{:.0%} of the texts are longer than max_length, and are cut. See `long_text`.",
    ),
    "unknown_token_rate": (
        0.02,
        "{:.0%} of the tokens are unknown: the model may not know this language.",
    ),
    "share_losing_marks": (
        0.1,
        "In {:.0%} of the texts, the model drops accents or tone marks, and so merges different "
        "words. A cased or multilingual model keeps them.",
    ),
}


def sample_texts(workspace: Workspace) -> list[Row]:
    rows = f"from _inputs where split = 'train' order by text_hash limit {_SAMPLE_ROWS}"
    return text_rows(workspace.table(rows))


def check_data(workspace: Workspace, tokenizer: Tokenizer, classes: list[int], task: str) -> Part:
    """Say what the check finds, and stage the rows of the view `data_check`."""
    # In `embed`, an anchor has many positives, and so only a whole row can repeat or conflict.
    key = "text_hash" if task == "embed" else "text_key"
    figures = workspace.table(query("features/data_check", key=key)).to_pylist()[0]
    sizes = {"smallest_class": min(classes), "largest_class": max(classes)} if classes else {}
    sample = sample_texts(workspace)
    tokens = tokenizer.encode(sample)
    unmarked = [tuple(map(_without_marks, row)) for row in sample]
    marked = [index for index, row in enumerate(sample) if row != unmarked[index]]
    plain_ids = tokenizer.encode([unmarked[index] for index in marked])["ids"].to_pylist()
    merged = sum(
        tokens["ids"][index].as_py() == ids for index, ids in zip(marked, plain_ids, strict=True)
    )
    # Pre-training reads whole documents.
    cut = 0 if task == "pretrain" else tokens["truncated"].true_count
    figures |= {
        "share_cut": cut / len(sample),
        **sizes,
        "unknown_token_rate": float(
            (TokenBatch.from_arrow(tokens).ids == tokenizer.rules.unknown_id).mean()
        ),
        "share_losing_marks": merged / len(sample),
    }
    balance = f"classes of {min(classes):,} to {max(classes):,} rows, " if classes else ""
    log.info("data check: %s%s", balance, _SUMMARY.format(**figures))
    for name, (allowed, message) in _WARNINGS.items():
        if figures[name] > allowed:
            log.warning("%s", message.format(figures[name]))
    values = pa.array(figures.values(), pa.float64())
    return workspace.write_table(pa.table({"metric": list(figures), "value": values}))


def _without_marks(text: str) -> str:
    if text.isascii():
        return text
    decomposed = unicodedata.normalize("NFD", text)
    kept = [each for each in decomposed if unicodedata.category(each) != "Mn"]
    return text if len(kept) == len(decomposed) else unicodedata.normalize("NFC", "".join(kept))
