"""The fidelity contract: how far a faster graph may be from the fp32 model."""

import math
from collections.abc import Sequence

import numpy as np

from textmill.models.batch import Floats, Ints
from textmill.models.objectives import Objective
from textmill.tally import Tally

EXACT_TOLERANCE = 1e-4
LEAST_SAME_ANSWER = 0.99
MOST_MEAN_DIFFERENCE = 0.01
LEAST_CHECK_ROWS = 500

_LOSS_LEVEL = 0.05
# The same question is asked every night, so one alarm needs strong evidence.
_MISS_LEVEL, _MISS_STANDARD_ERRORS, _LEAST_ROWS_FOR_A_MEAN = 0.001, 3.1, 16


def tally(objective: Objective, reference: Floats, outputs: Floats) -> Tally:
    same, difference = objective.compare(reference, outputs)
    difference = np.nan_to_num(difference, nan=1.0)
    return Tally(
        rows=len(same),
        changed=int((~same).sum()),
        difference=float(difference.sum()),
        squared_difference=float(np.square(difference).sum()),
    )


def is_exact(objective: Objective, reference: Floats, outputs: Floats) -> bool:
    return bool((objective.compare(reference, outputs)[1] <= EXACT_TOLERANCE).all())


def is_high(measured: Tally) -> bool:
    return (
        measured.same_answer >= LEAST_SAME_ANSWER
        and measured.mean_difference <= MOST_MEAN_DIFFERENCE
    )


def loses_quality(objective: Objective, reference: Floats, outputs: Floats, targets: Ints) -> bool:
    """A one-sided sign test on the rows that only one of the two gets right."""
    before, after = objective.correct(reference, targets), objective.correct(outputs, targets)
    lost, gained = int((before & ~after).sum()), int((after & ~before).sum())
    return _chance_of_at_least(lost, lost + gained, 0.5) < _LOSS_LEVEL


def significant_miss(evidence: Sequence[Tally]) -> Tally | None:
    """The latest runs that together show a miss, if any do. Old good runs cannot hide new ones."""
    total = Tally()
    for run in reversed(evidence):
        total += run
        spread = math.sqrt(max(total.squared_difference / total.rows - total.mean_difference**2, 0))
        least_mean = total.mean_difference - _MISS_STANDARD_ERRORS * spread / math.sqrt(total.rows)
        if total.rows >= _LEAST_ROWS_FOR_A_MEAN and least_mean > MOST_MEAN_DIFFERENCE:
            return total
        if _chance_of_at_least(total.changed, total.rows, 1 - LEAST_SAME_ANSWER) < _MISS_LEVEL:
            return total
    return None


def _chance_of_at_least(events: int, trials: int, rate: float) -> float:
    if events <= trials * rate:
        return 1.0
    from scipy.special import bdtrc

    return float(bdtrc(events - 1, trials, rate))
