"""The loss of a classifier, and the probe that its head starts from."""

import numpy as np
from torch import Tensor
from torch.nn import functional

from textmill.errors import UserError
from textmill.models.batch import Floats
from textmill.models.folder import ModelInfo
from textmill.models.network import Network
from textmill.models.objectives.calibration import doubt
from textmill.models.objectives.figures import log_softmax
from textmill.models.objectives.head import Head, HeadLearner
from textmill.models.objectives.learner import Job, soft_cross_entropy
from textmill.models.objectives.logistic import Logistic
from textmill.models.pretrained import Pretrained


class Learning(HeadLearner):
    imitation_loss = staticmethod(soft_cross_entropy)

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        classes = job.objective.info.labels
        counts = np.bincount(self.targets, minlength=len(classes))
        weights = self.class_weights(classes, 1 / np.maximum(counts, 1))
        self._weights = weights / weights[self.targets].mean()
        self._probe = Logistic(self._weights)

    @classmethod
    def checked(cls, network: Network, pretrained: Pretrained, info: ModelInfo) -> Network:
        one_of_many = pretrained.config.problem_type in (None, "single_label_classification")
        if len(info.labels) < 2 or not one_of_many:
            raise UserError(
                f"The model {pretrained.name} does not pick one of several classes. Try "
                "`task: regress` or `task: multilabel`."
            )
        return network

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        weights = self.network.tensor(self._weights)
        return functional.cross_entropy(outputs, targets, weights, reduction="sum")

    def fit_head(self, vectors: Floats, targets: np.ndarray, inverse_penalty: float) -> Head:
        return self._probe.fit(vectors, targets, inverse_penalty)

    def finish(self) -> None:
        def loss(logits: Floats, targets: np.ndarray) -> float:
            logs, share = log_softmax(logits), doubt(len(targets))
            return -float(
                (1 - share) * logs[np.arange(len(targets)), targets].mean() + share * logs.mean()
            )

        if len(self.job.validation) and self.job.settings.calibrate:
            self.calibrated_validation(loss)
