"""Picks the rows that are most worth labelling: unsure ones that are unlike each other."""

import numpy as np

from textmill.models.batch import Floats
from textmill.models.objectives.objective import Objective
from textmill.models.tokenizer import text_rows
from textmill.tasks.context import Context
from textmill.tasks.score.columns import stored_text_columns
from textmill.warehouse.manifest import Manifest, Part
from textmill.warehouse.queries import query
from textmill.warehouse.workspace import Workspace

_MOST_ROWS, _CANDIDATES, _QUEUE_ROWS = 20_000, 2000, 200
_CHARACTERS = 1000


def stage_review(
    context: Context, workspace: Workspace, manifest: Manifest, objective: Objective
) -> list[Part]:
    """From the rows that drift was last judged on, less those in the view `_labelled`."""
    assert manifest.published and manifest.drift
    outputs = manifest.version(manifest.published.version).output_columns
    rows = workspace.table(
        query(
            "monitor/review_candidates",
            named_texts=stored_text_columns(context, manifest.published.columns, outputs),
            texts=context.text_columns,
            outputs=", ".join(outputs),
            published=workspace.scan(manifest.published.parts),
            limit=min(manifest.drift.judged_rows, _MOST_ROWS),
        )
    )
    if not len(rows):
        return []
    confidence = objective.gist(rows).get("confidence")
    doubt = np.ones(len(rows)) if confidence is None else 1.001 - np.asarray(confidence)
    unsure = np.argsort(-doubt, kind="stable")[:_CANDIDATES]
    texts = [" ".join(row)[:_CHARACTERS] for row in text_rows(rows.take(unsure))]
    chosen = unsure[_varied(texts, doubt[unsure])]
    ranks = np.arange(1, len(chosen) + 1, dtype=np.int32)
    queue = rows.select(["_entry_hash", "text_key"]).take(chosen).append_column("rank", [ranks])
    workspace.connection.register("_queue", queue)
    columns = "_entry_hash::uuid as _entry_hash, text_key::uuid as text_key, rank as review_rank"
    return [workspace.write(f"select {columns} from _queue")]


def _varied(texts: list[str], doubt: Floats) -> list[int]:
    """Each next text has the most doubt, times its distance from the nearest one before it."""
    from sklearn.feature_extraction.text import HashingVectorizer

    # Character n-grams need no model, and no spaces between words.
    vectors = HashingVectorizer(analyzer="char", ngram_range=(3, 3)).transform(texts)
    similarities, novelty, chosen = (vectors @ vectors.T).toarray(), np.ones(len(texts)), []
    for _ in range(min(_QUEUE_ROWS, len(texts))):
        best = int((doubt * novelty).argmax())
        chosen.append(best)
        novelty = np.minimum(novelty, 1 - similarities[best])
        novelty[best] = -np.inf
    return chosen
