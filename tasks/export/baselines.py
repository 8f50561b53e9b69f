"""What a classifier has to beat: the most common class, and a linear model on character n-grams."""

import warnings
from typing import cast

import numpy as np
import pyarrow as pa
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import LinearSVC

from textmill.models.batch import Floats
from textmill.models.objectives.objective import Objective, RowObjective
from textmill.tasks.context import Context
from textmill.warehouse.manifest import Part
from textmill.warehouse.queries import query
from textmill.warehouse.workspace import Workspace

MAJORITY, NGRAMS = "majority class", "character n-grams"
_MOST_ROWS, _MOST_CHARACTERS, _MOST_NGRAMS = 20_000, 10_000_000, 200_000
# A baseline's scores are no probabilities.
_COMPARABLE = ("accuracy", "micro_f1", "macro_f1", "auc")


def measure_baselines(
    context: Context, workspace: Workspace, model: Objective, version: int
) -> list[Part]:
    """On the view `_examples`."""
    plain = model.info.model_copy(update={"thresholds": None, "temperature": None})
    objective = cast(RowObjective, type(model)(plain, model.tokenizer))
    limits = {"most_rows": _MOST_ROWS, "most_characters": _MOST_CHARACTERS}
    rows = workspace.table(query("export/baseline_rows", texts=context.text_columns, **limits))
    texts, splits = (np.array(rows[name].to_pylist(), object) for name in ("text", "split"))
    targets, trains = objective.targets(rows["label"].to_pylist()), splits == "train"
    if trains.all():
        return []
    flags = targets if targets.ndim == 2 else np.eye(len(plain.labels), dtype=bool)[targets]
    most_common = np.arange(flags.shape[1]) == flags[trains].sum(axis=0).argmax()
    scores = {
        MAJORITY: np.tile(np.where(most_common, 1.0, -1.0), ((~trains).sum(), 1)),
        NGRAMS: _ngram_scores(texts[trains], flags[trains], texts[~trains]),
    }
    figures = [
        {"split": split, "baseline": name, "metric": metric, "value": value}
        for name, found in scores.items()
        for split in sorted(set(splits[~trains]))
        for metric, value in objective.judge(
            found[splits[~trains] == split], targets[splits == split]
        ).metrics.items()
        if metric in _COMPARABLE
    ]
    table = pa.Table.from_pylist(figures)
    number = pa.repeat(pa.scalar(version, pa.int32()), len(table))
    return [workspace.write_table(table.append_column("version", number))]


def _ngram_scores(texts: np.ndarray, flags: np.ndarray, others: np.ndarray) -> Floats:
    counter = TfidfVectorizer(
        analyzer="char_wb", ngram_range=(1, 4), sublinear_tf=True, max_features=_MOST_NGRAMS
    )
    # A label that all rows have, or none, has nothing to fit.
    always, never = flags.all(axis=0), ~flags.any(axis=0)
    scores = np.tile(np.where(always, 1.0, -1e3), (len(others), 1))
    counts, other_counts = counter.fit_transform(texts), counter.transform(others)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        for label in np.flatnonzero(~always & ~never):
            model = LinearSVC(random_state=0, tol=0.01).fit(counts, flags[:, label])
            scores[:, label] = model.decision_function(other_counts)
    return scores
