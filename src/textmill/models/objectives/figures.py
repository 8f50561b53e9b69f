"""Arithmetic that several task kinds share."""

import json
import math

import numpy as np
import pyarrow as pa

from textmill.models.batch import Floats, Ints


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


def correlations(values: Floats, targets: Floats) -> dict[str, float]:
    """None where either side does not vary."""
    from scipy import stats

    if not (np.ptp(values) > 0 and np.ptp(targets) > 0):
        return {}
    return {
        "pearson": float(stats.pearsonr(values.astype(np.float64), targets).statistic),
        "spearman": float(stats.spearmanr(values, targets).statistic),
    }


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
