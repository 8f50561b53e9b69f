"""Logits to labels, and the figures that judge them."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from textmill.models.batch import Floats, Ints


def _log_probabilities(logits: Floats) -> Floats:
    shifted = logits.astype(np.float64) - logits.max(axis=1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True)))


def _probabilities(logits: Floats) -> Floats:
    return np.exp(_log_probabilities(logits))


class Outputs:
    # On a validation set, accuracy is too noisy to tell epochs apart, and the loss is ruled by a
    # few confident mistakes. The Brier score follows accuracy, with less noise.
    error_metric = "brier"

    def __init__(self, labels: list[str]) -> None:
        self._labels = pa.array(labels, pa.string())

    def decode(self, outputs: Floats) -> dict[str, pa.Array]:
        probabilities = _probabilities(outputs).astype(np.float32)
        rows, classes = probabilities.shape
        by_label = pa.MapArray.from_arrays(
            np.arange(rows + 1, dtype=np.int32) * classes,
            self._labels.take(np.tile(np.arange(classes), rows)),
            probabilities.ravel(),
        )
        return {
            "prediction": self._labels.take(outputs.argmax(axis=1)),
            "confidence": pa.array(probabilities.max(axis=1)),
            "probabilities": by_label,
        }

    def compare(self, reference: Floats, outputs: Floats) -> tuple[NDArray[np.bool_], Floats]:
        # The largest difference in a row, since a mean over many classes hides any error.
        difference = np.abs(_probabilities(reference) - _probabilities(outputs)).max(axis=1)
        return self.correct(outputs, reference.argmax(axis=1)), difference

    def correct(self, outputs: Floats, targets: Ints) -> NDArray[np.bool_]:
        return np.asarray(outputs.argmax(axis=1) == targets)

    def metrics(self, outputs: Floats, targets: Ints) -> dict[str, float]:
        from sklearn.metrics import f1_score, roc_auc_score

        logs = _log_probabilities(outputs)
        of_target = logs[np.arange(len(targets)), targets]
        figures = {
            "accuracy": self.correct(outputs, targets).mean(),
            "macro_f1": f1_score(targets, outputs.argmax(axis=1), average="macro", zero_division=0),
            "loss": -of_target.mean(),
            "brier": (np.exp(2 * logs).sum(axis=1) - 2 * np.exp(of_target) + 1).mean(),
        }
        present = np.unique(targets)
        if len(present) > 1:
            figures["auc"] = np.mean([roc_auc_score(targets == c, logs[:, c]) for c in present])
        return {name: float(value) for name, value in figures.items()}

    def breakdowns(self, outputs: Floats, targets: Ints) -> dict[str, pa.Table]:
        from sklearn.metrics import precision_recall_fscore_support

        predicted = outputs.argmax(axis=1)
        *scores, support = precision_recall_fscore_support(
            targets, predicted, labels=np.arange(len(self._labels)), zero_division=np.nan
        )
        precision, recall, f1 = (pa.array(values, from_pandas=True) for values in scores)
        cells, rows = np.unique(np.stack([targets, predicted]), axis=1, return_counts=True)
        return {
            "class_metrics": pa.table(
                [self._labels, precision, recall, f1, support.astype(np.int64)],
                ["label", "precision", "recall", "f1", "support"],
            ),
            "confusion": pa.table(
                [self._labels.take(cells[0]), self._labels.take(cells[1]), rows],
                ["label", "prediction", "count"],
            ),
        }
