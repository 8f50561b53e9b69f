"""Logits to labels, and the figures that judge them."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from textmill.models.backends import Row
from textmill.models.batch import Floats, Ints, TokenBatch
from textmill.models.objectives.calibration import Calibration
from textmill.models.objectives.figures import (
    by_label,
    f1_figures,
    held_out_table,
    lead,
    log_softmax,
    mean_auc,
    of_labels,
    roc_curves,
    softmax,
)
from textmill.models.objectives.main_metric import MainMetric
from textmill.models.objectives.objective import Evaluation, RowObjective, tally
from textmill.tally import Tally


class Outputs(RowObjective):
    metrics = ("accuracy", "macro_f1", "auc", "loss", "brier", "ece")
    picks_labels = True

    @staticmethod
    def names_in(label: str) -> Iterable[str]:
        return (label,)

    def targets(self, labels: list[str]) -> Ints:
        places = {name: place for place, name in enumerate(self.info.labels)}
        return np.array([places[label] for label in labels], np.int64)

    def visible(self, outputs: Floats) -> Floats:
        return softmax(outputs)

    def sureness(self, outputs: Floats, batch: TokenBatch) -> Floats:
        return lead(outputs)

    def decode(self, outputs: Floats, batch: TokenBatch, texts: list[Row]) -> dict[str, pa.Array]:
        probabilities = softmax(outputs).astype(np.float32)
        return {
            "prediction": self.labels.take(outputs.argmax(axis=1)),
            "confidence": pa.array(probabilities.max(axis=1)),
            "probabilities": by_label(self.labels, probabilities),
        }

    def strength(self, outputs: Floats, answer: Floats) -> Floats:
        """The log odds of that label, which still move where its probability is all but 1."""
        others = np.delete(outputs, answer.argmax(), axis=1)
        return np.asarray(super().strength(outputs, answer) - np.logaddexp.reduce(others, axis=1))

    def undecode(self, columns: pa.Table) -> Floats:
        return np.log(of_labels(columns))

    def gist(self, columns: pa.Table) -> dict[str, pa.Array]:
        return {name: columns[name] for name in ("prediction", "confidence")}

    def compare(self, reference: Floats, outputs: Floats, batch: TokenBatch) -> Tally:
        # The largest difference in a row, since a mean over many classes hides any error.
        difference = np.abs(softmax(reference) - softmax(outputs)).max(axis=1)
        return tally(difference, (reference.argmax(axis=1) != outputs.argmax(axis=1)).sum())

    def judge(self, outputs: Floats, targets: Ints) -> Evaluation:
        logs, predicted = log_softmax(outputs), outputs.argmax(axis=1)
        of_target, right = logs[np.arange(len(targets)), targets], predicted == targets
        counts = (
            np.bincount(each, minlength=len(self.labels))
            for each in (targets[right], predicted, targets)
        )
        overall, by_class = f1_figures(self.labels, *counts)
        figures = {
            "accuracy": float(right.mean()),
            "macro_f1": overall["macro_f1"],
            "loss": float(-of_target.mean()),
            "brier": float((np.exp(2 * logs).sum(axis=1) - 2 * np.exp(of_target) + 1).mean()),
        }
        flags = targets[:, None] == np.arange(len(self.labels))
        calibration = Calibration(
            lambda factor: (softmax(outputs * factor).max(axis=1), right), self.info.temperature
        )
        figures |= mean_auc(flags, logs) | calibration.errors()
        cells, rows = np.unique(np.stack([targets, predicted]), axis=1, return_counts=True)
        confusion = pa.table(
            [*map(self.labels.take, cells), rows], ["label", "prediction", "count"]
        )

        def details() -> dict[str, pa.Table]:
            names, confidences = np.array(self.info.labels), np.exp(logs.max(axis=1))
            return {
                "class_metrics": by_class,
                "confusion": confusion,
                "roc": roc_curves(self.labels, flags, logs),
                "calibration": calibration.table(),
                "held_out": held_out_table(
                    names[targets], names[predicted], confidences * ~right, confidences
                ),
            }

        # On a validation set, accuracy is too noisy to tell epochs apart, and the loss is ruled by
        # a few confident mistakes. The Brier score follows accuracy, with less noise.
        return Evaluation(
            figures, figures["brier"], 1.0 - right, details, MainMetric.mean("accuracy", right)
        )
