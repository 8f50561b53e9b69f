"""Keeps the frozen encoder's vectors, so that fitting a head again takes seconds."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from textmill.models.batch import Floats
from textmill.models.examples import Features
from textmill.tasks.features.cache import FeatureCache

_ROWS_PER_FILE = 16_384


class VectorCache:
    def __init__(self, folder: Path) -> None:
        self._cache, self.computed = FeatureCache(folder), 0

    def around(self, encode: Callable[[Features], Floats]) -> Callable[[Features], Floats]:
        def remembered(features: Features) -> Floats:
            keys = features.keys
            assert keys is not None
            firsts = np.unique(pc.index_in(keys, value_set=keys).to_numpy())
            missing = firsts[~pc.is_in(keys.take(firsts), self._cache.text_hashes).to_numpy()]
            for start in range(0, len(missing), _ROWS_PER_FILE):
                rows = missing[start : start + _ROWS_PER_FILE]
                vectors = encode(features.subset(rows))
                column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
                self._cache.add(
                    pa.table({"vector": column, "text_hash": keys.take(rows)}).to_batches()
                )
            self.computed += len(missing)
            return np.asarray(self._cache.column("vector", keys).flatten()).reshape(len(keys), -1)

        return remembered
