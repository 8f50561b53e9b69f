"""The loss of a classifier, and the probe that its head starts from."""

import warnings
from collections.abc import Iterator

import numpy as np
import torch
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from torch import Tensor
from torch.nn import functional

from textmill.models.batch import Floats, Ints

# Fine-tuning starts from the first. A head that already fits the training rows closely leaves the
# encoder no gradient to learn from, and ends up worse.
_INVERSE_PENALTIES = (3.0, 10.0, 30.0, 100.0)
_UNSEEN_CLASS_LOGIT = -10.0


def loss(outputs: Tensor, targets: Tensor) -> Tensor:
    return functional.cross_entropy(outputs, targets, reduction="sum")


def fit_heads(classes: int, vectors: Floats, targets: Ints) -> Iterator[dict[str, Tensor]]:
    """Logistic regression, with ever less penalty."""
    # Encoders differ tenfold in how far their vectors spread, and the penalty must not.
    centre = vectors.mean(axis=0)
    spread = max(float(np.sqrt(vectors.var(axis=0).sum())), 1e-6)
    standardized = (vectors - centre) / spread
    probe = LogisticRegression(warm_start=True, max_iter=200, tol=2e-5)
    for inverse_penalty in _INVERSE_PENALTIES:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            warnings.filterwarnings("ignore", "The number of unique classes")
            probe.set_params(C=inverse_penalty).fit(standardized, targets)
        yield _as_layer(probe, classes, centre, spread)


def _as_layer(
    probe: LogisticRegression, classes: int, centre: Floats, spread: float
) -> dict[str, Tensor]:
    """The probe as a layer on raw vectors, with a row for every class."""
    coefficients, intercepts = probe.coef_ / spread, probe.intercept_
    if len(probe.classes_) == 2:
        coefficients = np.concatenate([-coefficients, coefficients]) / 2
        intercepts = np.concatenate([-intercepts, intercepts]) / 2
    weight, bias = np.zeros((classes, len(centre))), np.full(classes, _UNSEEN_CLASS_LOGIT)
    weight[probe.classes_], bias[probe.classes_] = coefficients, intercepts - coefficients @ centre
    return {"weight": torch.tensor(weight).float(), "bias": torch.tensor(bias).float()}
