"""The loss of a classifier, and the probe that its head starts from."""

import warnings

import numpy as np
import torch
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn
from torch.nn import functional

from textmill.models.batch import Floats, Ints

_INVERSE_PENALTIES = (1.0, 3.0, 10.0, 30.0, 100.0)
_WITHOUT_VALIDATION = (10.0,)
_UNSEEN_CLASS_LOGIT = -10.0


def loss(outputs: Tensor, targets: Tensor) -> Tensor:
    return functional.cross_entropy(outputs, targets, reduction="sum")


def fit_head(head: nn.Linear, train: tuple[Floats, Ints], validation: tuple[Floats, Ints]) -> None:
    """Logistic regression, with ever less penalty while the validation loss falls."""
    vectors, targets = train
    held_out, held_out_targets = (torch.as_tensor(values) for values in validation)
    # Encoders differ tenfold in how far their vectors spread, and the penalty must not.
    centre = vectors.mean(axis=0)
    spread = max(float(np.sqrt(vectors.var(axis=0).sum())), 1e-6)
    standardized = (vectors - centre) / spread
    probe = LogisticRegression(warm_start=True, max_iter=200, tol=1e-5)
    best_loss = np.inf
    for inverse_penalty in _INVERSE_PENALTIES if len(held_out) else _WITHOUT_VALIDATION:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            warnings.filterwarnings("ignore", "The number of unique classes")
            probe.set_params(C=inverse_penalty).fit(standardized, targets)
        weight, bias = _as_layer(probe, head.out_features, centre, spread)
        held_out_loss = float(loss(functional.linear(held_out, weight, bias), held_out_targets))
        if held_out_loss >= best_loss:
            break
        best_loss = held_out_loss
        head.load_state_dict({"weight": weight, "bias": bias})


def _as_layer(
    probe: LogisticRegression, classes: int, centre: Floats, spread: float
) -> tuple[Tensor, Tensor]:
    """The probe as a layer on raw vectors, with a row for every class."""
    coefficients, intercepts = probe.coef_ / spread, probe.intercept_
    if len(probe.classes_) == 2:
        coefficients = np.concatenate([-coefficients, coefficients]) / 2
        intercepts = np.concatenate([-intercepts, intercepts]) / 2
    weight, bias = np.zeros((classes, len(centre))), np.full(classes, _UNSEEN_CLASS_LOGIT)
    weight[probe.classes_], bias[probe.classes_] = coefficients, intercepts - coefficients @ centre
    return torch.tensor(weight, dtype=torch.float32), torch.tensor(bias, dtype=torch.float32)
