"""How far a sample of one signal is from a reference."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from textmill.models.batch import Floats, Ints

# Coarse bins, so that a shift of no consequence, such as int8's rounding, does not count.
_EDGES = {
    "confidence": np.array([0.2, 0.35, 0.5, 0.65, 0.8, 0.9]),
    "text_length": np.append(0, 2 ** np.arange(2, 20, 0.5)),
    "unknown_token_rate": np.array([0, 0.05, 0.2]),
}
# The question is asked every night, for each signal.
_LEVEL = 0.001


@dataclass(frozen=True)
class Shift:
    counts: Floats
    """By bin: the reference's rows, and the sample's."""

    @classmethod
    def of(cls, signal: str, reference: pa.ChunkedArray, sample: pa.ChunkedArray) -> "Shift":
        bins = _bins(signal, pa.chunked_array([*reference.chunks, *sample.chunks]), len(reference))
        sides = np.split(bins, [len(reference)])
        counts = np.array([np.bincount(side, minlength=bins.max() + 1) for side in sides], float)
        return cls(counts[:, counts.any(axis=0)])

    @property
    def distance(self) -> float:
        """The population stability index, less what sampling alone gives."""
        shares = (self.counts + 0.5) / (self.counts + 0.5).sum(axis=1, keepdims=True)
        index = ((shares[0] - shares[1]) * np.log(shares[0] / shares[1])).sum()
        by_chance = (self.counts.shape[1] - 1) * (1 / self.counts.sum(axis=1)).sum()
        return max(float(index - by_chance), 0.0)

    @property
    def is_significant(self) -> bool:
        """By Pearson's chi-squared test."""
        from scipy.special import chdtrc

        expected = np.outer(self.counts.sum(axis=1), self.counts.sum(axis=0)) / self.counts.sum()
        statistic = (np.square(self.counts - expected) / expected).sum()
        return bool(chdtrc(self.counts.shape[1] - 1, statistic) < _LEVEL)


def _bins(signal: str, values: pa.ChunkedArray, reference_rows: int) -> Ints:
    if pa.types.is_string(values.type):
        return np.asarray(pc.index_in(values, value_set=values.unique()).to_numpy())
    numbers = values.to_numpy()
    deciles = np.quantile(numbers[:reference_rows], np.arange(0.1, 1, 0.1))
    return np.asarray(np.searchsorted(_EDGES.get(signal, deciles), numbers))
