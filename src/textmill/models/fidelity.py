"""The fidelity contract: how far a faster graph may be from the fp32 model."""

import math
from collections.abc import Sequence

import numpy as np

from textmill.models.batch import Floats
from textmill.models.objectives.objective import Limits, Objective
from textmill.tally import Tally

EXACT_TOLERANCE = 1e-4
LEAST_CHECK_ROWS = 500

_LOSS_LEVEL = 0.05
_SURE_LEVEL, _SURE_STANDARD_ERRORS = 0.01, 2.33
# The same question is asked every night, so one alarm needs strong evidence.
_MISS_LEVEL, _MISS_STANDARD_ERRORS, _LEAST_ROWS_FOR_A_MEAN = 0.001, 3.1, 16


def is_exact(objective: Objective, reference: Floats, outputs: Floats) -> bool:
    """Outputs in large units, such as prices, are held to as many digits as those below 1."""
    expected, found = objective.visible(reference), objective.visible(outputs)
    tolerance = EXACT_TOLERANCE * max(1.0, float(np.abs(expected).max(initial=0)))
    return expected.shape == found.shape and bool((np.abs(expected - found) <= tolerance).all())


def keeps(measured: Tally, limits: Limits) -> bool:
    return (
        measured.same_answer >= 1 - limits.changed and measured.mean_difference <= limits.difference
    )


def surely_keeps(measured: Tally, limits: Limits) -> bool:
    """Whether the limits of `fast` hold beyond sampling error, with 99% confidence."""
    if limits.bounds_a_mean:
        margin = _SURE_STANDARD_ERRORS * measured.standard_error
        return measured.mean_difference + margin <= limits.difference
    from scipy.special import bdtr

    return bool(bdtr(*_trials(measured, limits), limits.changed) <= _SURE_LEVEL)


def _trials(measured: Tally, limits: Limits) -> tuple[int, int]:
    """The changed answers and all answers, each counted once."""
    return math.ceil(measured.changed / limits.sides), math.ceil(measured.answers / limits.sides)


def loses_quality(before: Floats, after: Floats) -> bool:
    return _sign_test(after - before) < _LOSS_LEVEL


def chance_of_loss(before: Floats, after: Floats) -> float:
    """The one-sided p-value of a paired test that the rows' errors have grown."""
    from scipy import stats

    added = after - before
    if len(np.unique(np.abs(added[added != 0]))) <= 1:
        return _sign_test(added)
    return float(stats.ttest_1samp(added, 0, alternative="greater").pvalue)


def _sign_test(added_errors: Floats) -> float:
    lost, gained = int((added_errors > 0).sum()), int((added_errors < 0).sum())
    return _chance_of_at_least(lost, lost + gained, 0.5)


def significant_miss(evidence: Sequence[Tally], limits: Limits) -> Tally | None:
    """The latest runs that together show a miss, if any do. Old good runs cannot hide new ones."""
    total = Tally()
    for run in reversed(evidence):
        total += run
        least_mean = total.mean_difference - _MISS_STANDARD_ERRORS * total.standard_error
        if total.rows >= _LEAST_ROWS_FOR_A_MEAN and least_mean > limits.difference:
            return total
        if _chance_of_at_least(*_trials(total, limits), limits.changed) < _MISS_LEVEL:
            return total
    return None


def _chance_of_at_least(events: int, trials: int, rate: float) -> float:
    if events <= trials * rate:
        return 1.0
    from scipy.special import bdtrc

    return float(bdtrc(min(events, trials) - 1, trials, rate))
