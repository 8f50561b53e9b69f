"""A logistic output for each label, and the thresholds that turn them into answers."""

import numpy as np
from torch import Tensor
from torch.nn import functional

from textmill.errors import UserError
from textmill.models.batch import Floats
from textmill.models.folder import ModelInfo
from textmill.models.network import Network
from textmill.models.objectives.calibration import doubt
from textmill.models.objectives.head import Head, HeadLearner
from textmill.models.objectives.learner import SOFTENING, Job
from textmill.models.objectives.logistic import Logistic
from textmill.models.pretrained import Pretrained

_THRESHOLDS = np.arange(0.05, 0.96, 0.01).round(2)
# A label with this many validation rows gets halfway from the common threshold to its own best.
_ROWS_TO_TRUST = 50


class Learning(HeadLearner):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        positives = np.maximum(self.targets.sum(axis=0), 1)
        balanced = np.maximum(len(self.targets) - positives, 1) / positives
        self._weights = self.class_weights(job.objective.info.labels, balanced)
        self._probes = [Logistic(np.array([1, weight])) for weight in self._weights]

    @classmethod
    def checked(cls, network: Network, pretrained: Pretrained, info: ModelInfo) -> Network:
        if pretrained.config.problem_type != "multi_label_classification":
            raise UserError(
                f"The config.json of {pretrained.name} does not have the problem_type "
                "multi_label_classification. Try `task: classify`."
            )
        return network

    @staticmethod
    def imitation_loss(outputs: Tensor, taught: Tensor) -> Tensor:
        return functional.binary_cross_entropy_with_logits(
            outputs / SOFTENING, (taught / SOFTENING).sigmoid(), reduction="sum"
        )

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return functional.binary_cross_entropy_with_logits(
            outputs, targets.float(), pos_weight=self.network.tensor(self._weights), reduction="sum"
        )

    def fit_head(self, vectors: Floats, targets: np.ndarray, inverse_penalty: float) -> Head:
        heads = [
            probe.fit(vectors, column.astype(int), inverse_penalty)
            for probe, column in zip(self._probes, targets.T, strict=True)
        ]
        weights, biases = (np.array([head[i][1] - head[i][0] for head in heads]) for i in (0, 1))
        return weights, biases

    def finish(self) -> None:
        def loss(logits: Floats, targets: np.ndarray) -> float:
            likely = np.abs(targets - doubt(targets.size))
            return float((np.logaddexp(0, logits) - likely * logits).mean())

        if not len(self.job.validation):
            return
        logits, targets = self.calibrated_validation(loss)
        probabilities = self.objective.visible(logits)
        hits = np.array([((probabilities >= each) & targets).sum(axis=0) for each in _THRESHOLDS])
        support = targets.sum(axis=0)
        totals = np.array([(probabilities >= each).sum(axis=0) for each in _THRESHOLDS]) + support
        common = _best(hits.sum(axis=1) / np.maximum(totals.sum(axis=1), 1))
        own = np.array([_best(column) for column in (hits / np.maximum(totals, 1)).T])
        thresholds = common + (own - common) * support / (support + _ROWS_TO_TRUST)
        self.objective.info.thresholds = thresholds.round(3).tolist()


def _best(scores: Floats) -> float:
    """The middle one of the thresholds with the best score."""
    return float(np.median(_THRESHOLDS[scores == scores.max()]))
