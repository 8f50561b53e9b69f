"""Arithmetic that several task kinds share."""

import json
import math
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from textmill.models.batch import Floats, Ints

_ROC_POINTS = 51


def log_softmax(logits: Floats) -> Floats:
    shifted = logits.astype(np.float64) - logits.max(axis=1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True)))


def softmax(logits: Floats) -> Floats:
    return np.exp(log_softmax(logits))


def by_label(labels: pa.Array, probabilities: Floats) -> pa.Array:
    rows, classes = probabilities.shape
    return pa.MapArray.from_arrays(
        np.arange(rows + 1, dtype=np.int32) * classes,
        labels.take(np.tile(np.arange(classes), rows)),
        probabilities.astype(np.float32).ravel(),
    )


def of_labels(columns: pa.Table) -> Floats:
    """The `probabilities` that `by_label` made, kept off 0 and 1."""
    maps = columns["probabilities"].combine_chunks()
    values = maps.items[maps.offsets[0].as_py() : maps.offsets[-1].as_py()].to_numpy()
    return np.asarray(np.clip(values.reshape(len(maps), -1).astype(float), 1e-12, 1 - 1e-12))


def f1_figures(
    labels: pa.Array, hits: Ints, predicted: Ints, support: Ints
) -> tuple[dict[str, float], pa.Table]:
    """From counts by class: figures over all classes, and the rows of `class_metrics`."""
    with np.errstate(invalid="ignore"):
        scores = hits / predicted, hits / support, 2 * hits / (predicted + support)
    overall = {
        "precision": hits.sum() / max(predicted.sum(), 1),
        "recall": hits.sum() / max(support.sum(), 1),
        "micro_f1": 2 * hits.sum() / max(predicted.sum() + support.sum(), 1),
        "macro_f1": np.nansum(scores[2]) / max(np.count_nonzero(predicted + support), 1),
    }
    columns = [labels, *(pa.array(each, from_pandas=True) for each in scores), support]
    table = pa.table(columns, ["label", "precision", "recall", "f1", "support"])
    return {name: float(value) for name, value in overall.items()}, table


def correlation(name: str, values: Floats, targets: Floats) -> float:
    """Not a number where either side does not vary."""
    from scipy.stats import rankdata

    if not (np.ptp(values) > 0 and np.ptp(targets) > 0):
        return math.nan
    sides = map(rankdata, (values, targets)) if name == "spearman" else (values, targets)
    return float(np.corrcoef(*sides, dtype=np.float64)[0, 1])


def correlations(values: Floats, targets: Floats) -> dict[str, float]:
    found = {name: correlation(name, values, targets) for name in ("pearson", "spearman")}
    return {name: value for name, value in found.items() if not math.isnan(value)}


def roc_curves(labels: pa.Array, targets: np.ndarray, scores: Floats) -> pa.Table:
    """For each label that some rows have and some lack. Most of a good curve is near 0."""
    from sklearn.metrics import roc_curve

    grid, varied = np.linspace(0, 1, _ROC_POINTS) ** 2, varied_labels(targets)
    found = [np.interp(grid, *roc_curve(targets[:, each], scores[:, each])[:2]) for each in varied]
    columns = labels.take(np.repeat(varied, len(grid))), np.tile(grid, len(varied)), np.ravel(found)
    return pa.table(columns, ["label", "false_positive_rate", "true_positive_rate"])


def varied_labels(targets: np.ndarray) -> Ints:
    return np.flatnonzero(targets.any(axis=0) & ~targets.all(axis=0))


def mean_auc(targets: np.ndarray, scores: Floats) -> dict[str, float]:
    from sklearn.metrics import roc_auc_score

    areas = [roc_auc_score(targets[:, each], scores[:, each]) for each in varied_labels(targets)]
    return {"auc": float(np.mean(areas))} if areas else {}


def held_out_table(
    expected: Iterable[object],
    predicted: Iterable[object],
    errors: Floats,
    confidences: Floats | None = None,
) -> pa.Table:
    """With nothing of the texts, which a report takes from the examples."""
    sides = (pa.array(map(str, each), pa.string()) for each in (expected, predicted))
    sure = (
        pa.nulls(len(errors), pa.float32())
        if confidences is None
        else confidences.astype(np.float32)
    )
    return pa.table(
        [*sides, sure, errors.astype(float)], ["expected", "prediction", "confidence", "error"]
    )


def number_in(label: str) -> float:
    try:
        if math.isfinite(value := float(json.loads(label))):
            return value
    except (TypeError, ValueError):
        pass
    raise ValueError("is not a number")


def lead(logits: Floats) -> Floats:
    """How far each row's largest logit is ahead of the next."""
    second, first = np.partition(logits, -2, axis=1)[:, -2:].T
    return np.asarray(first - second)
