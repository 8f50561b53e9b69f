"""Logistic regression as a head with a row for every class."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from textmill.models.batch import Floats, Ints

_UNSEEN_CLASS_LOGIT = -10.0


class Logistic:
    """Each fit starts from the last."""

    def __init__(self, class_weights: Floats) -> None:
        self._class_weights = class_weights
        self._model = LogisticRegression(warm_start=True, max_iter=200, tol=2e-5)

    def fit(self, vectors: Floats, targets: Ints, inverse_penalty: float) -> tuple[Floats, Floats]:
        classes, seen = len(self._class_weights), np.unique(targets)
        weight, bias = np.zeros((classes, vectors.shape[1])), np.full(classes, _UNSEEN_CLASS_LOGIT)
        if len(seen) == 1:
            bias[seen] = 0
            return weight, bias
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            warnings.filterwarnings("ignore", "The number of unique classes")
            self._model.set_params(C=inverse_penalty)
            self._model.fit(vectors, targets, sample_weight=self._class_weights[targets])
        coefficients, intercepts = self._model.coef_, self._model.intercept_
        if len(seen) == 2:
            coefficients = np.concatenate([-coefficients, coefficients]) / 2
            intercepts = np.concatenate([-intercepts, intercepts]) / 2
        weight[seen], bias[seen] = coefficients, intercepts
        return weight, bias
