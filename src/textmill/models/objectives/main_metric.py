"""A task's main metric as a function of rows, and how sure its value is."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from textmill.models.batch import Ints
from textmill.models.objectives.figures import correlation

_LEAST_DRAWS, _MOST_DRAWS, _RESAMPLED_ROWS = 200, 1000, 20_000_000
_TAIL = 0.025


@dataclass(frozen=True)
class MainMetric:
    name: str
    units: int
    of_units: Callable[[Ints], float]
    """Its value on these rows, which may repeat."""

    @classmethod
    def mean(cls, name: str, values: np.ndarray) -> "MainMetric":
        return cls(name, len(values), lambda rows: float(values[rows].mean()))

    @classmethod
    def f1(cls, name: str, hits: np.ndarray, mistakes: np.ndarray) -> "MainMetric":
        def f1(rows: Ints) -> float:
            return float(2 * hits[rows].sum() / max(2 * hits[rows].sum() + mistakes[rows].sum(), 1))

        return cls(name, len(hits), f1)

    @classmethod
    def correlation(cls, name: str, values: np.ndarray, targets: np.ndarray) -> "MainMetric":
        return cls(name, len(values), lambda rows: correlation(name, values[rows], targets[rows]))

    def interval(self) -> tuple[float, float]:
        """The middle 95% of its values on rows that are drawn with replacement."""
        rng = np.random.default_rng(0)
        draws = int(np.clip(_RESAMPLED_ROWS // self.units, _LEAST_DRAWS, _MOST_DRAWS))
        values = [self.of_units(rng.integers(self.units, size=self.units)) for _ in range(draws)]
        low, high = np.nanquantile(values, [_TAIL, 1 - _TAIL]).tolist()
        # No draw has a kind of row that the sample missed, such as a wrong one among 15 right ones.
        # Such rows may be this share of all, and may be all wrong or all right.
        missed = 1 - _TAIL ** (1 / self.units)
        value = self.of_units(np.arange(self.units))
        return min(low, value * (1 - missed)), max(high, value + (1 - value) * missed)
