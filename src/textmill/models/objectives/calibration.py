"""Whether probabilities mean what they say, and the temperature at which they do."""

import math
from collections.abc import Callable

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from textmill.models.batch import Floats

_BINS, _MOST_FACTOR = 15, 10.0
Claims = tuple[Floats, NDArray[np.bool_]]
"""Probabilities, and whether each came true."""


def best_temperature(loss: Callable[[float], float]) -> float:
    from scipy.optimize import minimize_scalar

    limit = math.log(_MOST_FACTOR)
    return math.exp(minimize_scalar(lambda log: loss(math.exp(log)), bounds=(-limit, limit)).x)


def doubt(rows: int) -> float:
    """The chance to give a label of being wrong. A few rows that are all right prove no more."""
    return 1 / (rows + 2)


def reliability(claims: Claims) -> pa.Table:
    """For each band of probability that has claims: their mean, and how many came true."""
    probabilities, true = (each.ravel() for each in claims)
    bands = np.minimum((probabilities * _BINS).astype(int), _BINS - 1)
    filled, places, counts = np.unique(bands, return_inverse=True, return_counts=True)
    means = (np.bincount(places, each, len(filled)) / counts for each in (probabilities, true))
    return pa.table([*means, counts], ["claimed", "observed", "count"])


def calibration_error(claims: Claims) -> float:
    claimed, observed, counts = (each.to_numpy() for each in reliability(claims).columns)
    return float(np.average(np.abs(claimed - observed), weights=counts))


class Calibration:
    """Of a model as it is and, if its logits were divided by a temperature, as it was."""

    def __init__(self, claims_at: Callable[[float], Claims], temperature: float | None) -> None:
        """`claims_at` takes a factor for the logits."""
        self._claims = {"ece": claims_at(1.0)}
        if temperature:
            self._claims["ece_uncalibrated"] = claims_at(temperature)

    def errors(self) -> dict[str, float]:
        return {
            name: calibration_error(claims)
            for name, claims in self._claims.items()
            if claims[0].size
        }

    def table(self) -> pa.Table:
        tables = {name: reliability(claims) for name, claims in self._claims.items()}
        return pa.concat_tables(
            table.append_column("metric", pa.repeat(name, len(table)))
            for name, table in tables.items()
        )
