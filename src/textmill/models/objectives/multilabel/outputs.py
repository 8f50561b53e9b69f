"""Logits to lists of labels, and the figures that judge them."""

import ast
import json
import re
import unicodedata
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from textmill.models.backends import Row
from textmill.models.batch import Floats, TokenBatch, offsets_of
from textmill.models.objectives.calibration import Calibration
from textmill.models.objectives.figures import (
    by_label,
    f1_figures,
    held_out_table,
    mean_auc,
    of_labels,
    roc_curves,
)
from textmill.models.objectives.main_metric import MainMetric
from textmill.models.objectives.objective import Evaluation, Limits, RowObjective, tally
from textmill.tally import Tally

Flags = NDArray[np.bool_]
_ITEM = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|\d+"""


class Outputs(RowObjective):
    metrics = ("micro_f1", "macro_f1", "precision", "recall", "auc", "loss", "brier", "ece")
    picks_labels = True
    high_limits, fast_limits = Limits(0.01, 0.01, sides=2), Limits(0.02, sides=2)

    @staticmethod
    def names_in(label: str) -> Iterable[str]:
        """A list, or a text that has one: with separators, or as JSON or Python write it."""
        value = json.loads(label)
        if isinstance(value, str) and re.fullmatch(r"\s*\[.*\]\s*", value, re.DOTALL):
            value = _parse_list(value.strip())
        if isinstance(value, dict):
            raise ValueError("is not a list of labels")
        items = value if isinstance(value, list) else re.split("[,;|]", str(value))
        names = (" ".join(str(item).split()) for item in items if item is not None)
        return {unicodedata.normalize("NFC", name) for name in names if name}

    def targets(self, labels: list[str]) -> Flags:
        places = {name: place for place, name in enumerate(self.info.labels)}
        targets = np.zeros((len(labels), len(places)), bool)
        for row, label in enumerate(labels):
            targets[row, [places[name] for name in self.names_in(label)]] = True
        return targets

    def visible(self, outputs: Floats) -> Floats:
        return np.asarray(np.exp(-np.logaddexp(0, -outputs.astype(np.float64))))

    def _chosen(self, outputs: Floats) -> Flags:
        return self.visible(outputs) >= np.array(self.info.thresholds or 0.5)

    def sureness(self, outputs: Floats, batch: TokenBatch) -> Floats:
        """The distance of the least clear label from its threshold, in logits."""
        thresholds = np.array(self.info.thresholds or 0.5)
        return np.asarray(np.abs(outputs - np.log(thresholds / (1 - thresholds))).min(axis=1))

    def decode(self, outputs: Floats, batch: TokenBatch, texts: list[Row]) -> dict[str, pa.Array]:
        probabilities = self.visible(outputs)
        rows, classes = np.nonzero(chosen := self._chosen(outputs))
        surest_first = classes[np.lexsort((-probabilities[chosen], rows))]
        offsets = offsets_of(chosen.sum(axis=1))
        return {
            "prediction": pa.ListArray.from_arrays(offsets, self.labels.take(surest_first)),
            "probabilities": by_label(self.labels, probabilities),
        }

    def undecode(self, columns: pa.Table) -> Floats:
        probabilities = of_labels(columns)
        return np.log(probabilities / (1 - probabilities))

    def gist(self, columns: pa.Table) -> dict[str, pa.Array]:
        """The surest label, and the confidence in the least clear one."""
        surest = ["".join(labels[:1]) for labels in columns["prediction"].to_pylist()]
        clearness = 0.5 + np.abs(of_labels(columns) - 0.5).min(axis=1)
        return {"prediction": pa.array(surest), "confidence": pa.array(clearness)}

    def compare(self, reference: Floats, outputs: Floats, batch: TokenBatch) -> Tally:
        difference = np.abs(self.visible(reference) - self.visible(outputs)).max(axis=1)
        expected, found = self._chosen(reference), self._chosen(outputs)
        return tally(difference, (expected != found).sum(), expected.sum() + found.sum())

    def judge(self, outputs: Floats, targets: Flags) -> Evaluation:
        chosen = self._chosen(outputs)
        counts = (each.sum(axis=0) for each in (chosen & targets, chosen, targets))
        figures, by_class = f1_figures(self.labels, *counts)
        figures["loss"] = float(np.logaddexp(0, np.where(targets, -outputs, outputs)).mean())
        figures["brier"] = float(np.square(self.visible(outputs) - targets).sum(axis=1).mean())
        calibration = Calibration(
            lambda factor: (self.visible(outputs * factor), targets), self.info.temperature
        )
        figures |= mean_auc(targets, outputs) | calibration.errors()
        mistakes = (chosen != targets).sum(axis=1, dtype=float)

        def details() -> dict[str, pa.Table]:
            names = np.array(self.info.labels)
            expected, given = (
                [", ".join(names[row]) for row in each] for each in (targets, chosen)
            )
            return {
                "class_metrics": by_class,
                "roc": roc_curves(self.labels, targets, outputs),
                "calibration": calibration.table(),
                "held_out": held_out_table(expected, given, mistakes),
            }

        main = MainMetric.f1("micro_f1", (chosen & targets).sum(axis=1), mistakes)
        return Evaluation(figures, figures["brier"], mistakes, details, main)


def _parse_list(text: str) -> object:
    """As JSON, Python or NumPy writes one. Any other has separators within its brackets."""
    if not re.fullmatch(rf"\[(?:[\s,]*+(?:{_ITEM}))*+[\s,]*\]", text):
        return text[1:-1]
    items = re.findall(_ITEM, text)
    try:
        return [ast.literal_eval(each) if each[0] == "'" else json.loads(each) for each in items]
    except SyntaxError as error:
        raise ValueError("is not a list of labels") from error
