"""Numbers in the label's own units, and the figures that judge them."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from textmill.models.backends import Row
from textmill.models.batch import Floats, TokenBatch
from textmill.models.objectives.figures import (
    correlations,
    held_out_table,
    number_in,
)
from textmill.models.objectives.main_metric import MainMetric
from textmill.models.objectives.objective import Evaluation, Limits, RowObjective, tally
from textmill.tally import Tally


class Outputs(RowObjective):
    metrics = ("pearson", "spearman", "rmse", "mae")
    fast_limits = Limits(0.02, 0.02)

    @staticmethod
    def names_in(label: str) -> Iterable[str]:
        number_in(label)
        return ()

    def targets(self, labels: list[str]) -> Floats:
        return np.array([number_in(label) for label in labels])

    def decode(self, outputs: Floats, batch: TokenBatch, texts: list[Row]) -> dict[str, pa.Array]:
        return {"prediction": pa.array(outputs[:, 0])}

    def undecode(self, columns: pa.Table) -> Floats:
        return np.asarray(columns["prediction"].to_numpy()[:, None])

    def gist(self, columns: pa.Table) -> dict[str, pa.Array]:
        return {"prediction": columns["prediction"]}

    def compare(self, reference: Floats, outputs: Floats, batch: TokenBatch) -> Tally:
        """The agreement is R² against fp32."""
        difference = np.square((reference - outputs)[:, 0] / self.info.spread)
        return tally(difference, difference.sum())

    def judge(self, outputs: Floats, targets: Floats) -> Evaluation:
        errors = np.abs(outputs[:, 0] - targets)
        figures = {
            **correlations(outputs[:, 0], targets),
            "rmse": float(np.sqrt(np.square(errors).mean())),
            "mae": float(errors.mean()),
        }

        def details() -> dict[str, pa.Table]:
            expected, given = (map("{:.6g}".format, each) for each in (targets, outputs[:, 0]))
            return {"held_out": held_out_table(expected, given, errors)}

        main = MainMetric.correlation("pearson", outputs[:, 0], targets)
        return Evaluation(figures, figures["rmse"], errors, details, main)
