"""Squared error, with the same steps whatever the label's units."""

import numpy as np
from sklearn.linear_model import Ridge
from torch import Tensor, nn

from textmill.errors import UserError
from textmill.models import sentence_format
from textmill.models.batch import Floats
from textmill.models.folder import ModelInfo
from textmill.models.network import Network
from textmill.models.objectives.head import Head, HeadLearner
from textmill.models.objectives.learner import Job
from textmill.models.pretrained import Pretrained


class Learning(HeadLearner):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self._scale = float(self.targets.std())
        if not self._scale:
            raise UserError(f"All training rows have the same label, {self.targets[0]:g}.")
        self.network.head_rate *= self._scale
        if not self._from_probe:
            # As transformers starts a head, but in the label's units.
            nn.init.normal_(self._head.weight, std=0.02 * self._scale)
            nn.init.constant_(self._head.bias, float(self.targets.mean()))

    @classmethod
    def checked(cls, network: Network, pretrained: Pretrained, info: ModelInfo) -> Network:
        """A cross-encoder's scores are as sentence-transformers gives them."""
        if len(info.labels) != 1:
            raise UserError(
                f"The model {pretrained.name} has {len(info.labels)} outputs, not one number. "
                "Try `task: classify` or `task: multilabel`."
            )
        config = pretrained.config
        name = (
            sentence_format.model_settings(pretrained.folder).get("activation_fn")
            or getattr(config, "sentence_transformers", {}).get("activation_fn")
            or getattr(config, "sbert_ce_default_activation_function", None)
            or ("Identity" if config.problem_type == "regression" else "Sigmoid")
        )
        # The folder that textmill writes has to say the same.
        network.model.config.sentence_transformers = {"activation_fn": _full_name(name, pretrained)}
        network.activation = sentence_format.activation(name, pretrained.name)
        return network

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return ((outputs[:, 0] - targets.float()) / self._scale).square().sum()

    def fit_head(self, vectors: Floats, targets: np.ndarray, inverse_penalty: float) -> Head:
        # Squared error bends about ten times as much as the logistic loss.
        ridge = Ridge(alpha=10 / inverse_penalty).fit(vectors.astype(np.float64), targets)
        return ridge.coef_[None], np.array([ridge.intercept_])


def _full_name(name: str, pretrained: Pretrained) -> str:
    kind = type(sentence_format.activation(name, pretrained.name))
    return f"{kind.__module__}.{kind.__name__}"
