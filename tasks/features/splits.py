"""Assigns rows to the train, validation and test splits, once and for good."""

from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from textmill.models.batch import Ints

SPLITS = ("train", "validation", "test", "unused")
_TRAIN, _UNUSED, _FREE = 0, 3, -1
_ROUNDING = 0.4


@dataclass(frozen=True)
class Shares:
    validation: float
    test: float

    @property
    def of_splits(self) -> list[float]:
        return [1 - self.validation - self.test, self.validation, self.test]


def assign(
    new: pa.Table, recorded: dict[tuple[str, str], int], shares: Shares, by_time: bool
) -> pa.Array:
    """A split for each row of `new`, which has a text and a group that were not yet recorded.

    `new` is in the order in which to deal out rows. `recorded` counts rows by label and split.
    """
    unit_of_row = _units(new)
    splits = _inherited(new, unit_of_row)
    counts: dict[str, list[float]] = defaultdict(lambda: [0.0] * len(SPLITS))
    labels = [""] * len(new) if by_time else new["label"].to_pylist()
    sizes = new["size"].to_numpy()
    for (label, split), rows in recorded.items():
        counts["" if by_time else label][SPLITS.index(split)] += rows
    for row in np.flatnonzero(splits != _FREE).tolist():
        counts[labels[row]][splits[row]] += sizes[row]

    free = np.flatnonzero(splits == _FREE)
    # A unit is dealt when its last row comes up, which by time is its latest.
    units, from_end = np.unique(unit_of_row[free][::-1], return_index=True)
    units = units[np.argsort(-from_end)]
    unit_sizes = np.bincount(unit_of_row, weights=sizes)[units]
    split_of_unit = np.zeros(len(new), np.int64)
    if by_time:
        split_of_unit[units] = _in_time_order(unit_sizes, counts[""], shares)
    else:
        contents: dict[int, Counter[str]] = defaultdict(Counter)
        for row, unit in zip(free.tolist(), unit_of_row[free].tolist(), strict=True):
            contents[unit][labels[row]] += int(sizes[row])
        overall = [sum(each[split] for each in counts.values()) for split in range(len(SPLITS))]
        split_of_unit[units] = [
            _furthest_behind(contents[unit], counts, overall, shares.of_splits)
            for unit in units.tolist()
        ]
    splits[free] = split_of_unit[unit_of_row[free]]
    return pa.array(SPLITS).take(splits)


def _units(new: pa.Table) -> Ints:
    """Rows that share a text or a group, directly or through others, are one unit."""
    texts, groups = (
        pc.index_in(new[name], value_set=new[name].unique()).to_numpy()
        for name in ("text_key", "group_key")
    )
    rows = len(new)
    links = coo_array((np.ones(rows), (texts, rows + groups)), shape=(2 * rows, 2 * rows))
    components = connected_components(links, directed=False)[1][texts]
    return np.unique(components, return_inverse=True)[1]


def _inherited(new: pa.Table, unit_of_row: Ints) -> Ints:
    """The split that each row must take because of earlier rows, or `_FREE`."""
    ties = np.zeros(len(new), np.int64)
    for name in ("split_of_text", "split_of_group"):
        places = pc.index_in(new[name], value_set=pa.array(SPLITS)).fill_null(-1).to_numpy()
        # A bit for each split that the row is tied to.
        ties[places >= 0] |= 1 << places[places >= 0]
    ties_of_unit = np.zeros(len(new), np.int64)
    np.bitwise_or.at(ties_of_unit, unit_of_row, ties)
    all_ties = ties_of_unit[unit_of_row]
    # Rows that link two splits would leak. Only those that are tied to training alone are used.
    splits = np.where(ties == 1 << _TRAIN, _TRAIN, _UNUSED)
    splits[all_ties == 0] = _FREE
    for split in range(_UNUSED):
        splits[all_ties == 1 << split] = split
    return splits


def _furthest_behind(
    unit: Counter[str], counts: dict[str, list[float]], overall: list[float], shares: list[float]
) -> int:
    """Deal a unit to the split that lacks most of its classes. A class's first unit trains."""

    def lack(dealt: list[float], size: int, split: int) -> float:
        return shares[split] * (sum(dealt[:_UNUSED]) + size) - dealt[split]

    def need(split: int) -> float:
        of_classes = sum(size * lack(counts[label], size, split) for label, size in unit.items())
        # The whole decides how classes round, or many small ones would all round one way.
        of_all = max(-_ROUNDING, min(_ROUNDING, lack(overall, unit.total(), split)))
        return of_classes / unit.total() + of_all

    split = _TRAIN
    if all(counts[label][_TRAIN] for label in unit):
        split = max((each for each in range(_UNUSED) if shares[each]), key=need)
    for label, size in unit.items():
        counts[label][split] += size
    overall[split] += unit.total()
    return split


def _in_time_order(sizes: np.ndarray, counts: list[float], shares: Shares) -> Ints:
    total = sum(counts[:_UNUSED]) + sizes.sum()
    lacking = np.maximum(np.array(shares.of_splits) * total - counts[:_UNUSED], 0)
    ends = np.cumsum(lacking) / max(lacking.sum(), 1e-9) * sizes.sum()
    return np.asarray(np.searchsorted(ends[:-1], np.cumsum(sizes) - sizes / 2))
