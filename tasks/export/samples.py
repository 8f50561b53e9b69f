"""Divides real rows between calibration, the search, and the check that neither of them sees."""

from dataclasses import dataclass

import numpy as np

from textmill.models.batch import TokenBatch
from textmill.models.examples import Examples
from textmill.models.fidelity import LEAST_CHECK_ROWS

LEAST_CALIBRATION_ROWS = 64
MOST_CALIBRATION_ROWS = 400
_MOST_CHECK_ROWS, _MOST_SEARCH_ROWS = 2000, 256
MOST_UNSEEN_ROWS = _MOST_CHECK_ROWS + _MOST_SEARCH_ROWS + MOST_CALIBRATION_ROWS
# Long texts take fewer rows, so that export takes about as long.
_CHECK_TOKENS, _SEARCH_TOKENS, _CALIBRATION_TOKENS = 32_000, 5000, 6000


@dataclass(frozen=True)
class Samples:
    calibration: TokenBatch
    search: TokenBatch
    check: TokenBatch
    validation: Examples | None


def enough_for_int8(unseen: int, trained_on: int) -> bool:
    spare = unseen - LEAST_CHECK_ROWS
    return spare >= 0 and spare + trained_on >= LEAST_CALIBRATION_ROWS


def divide(unseen: TokenBatch, trained_on: TokenBatch, validation: Examples | None) -> Samples:
    """Only `unseen` rows judge a graph, since a model is too sure of the rows it trained on."""
    length = max(len(unseen.ids), 1) / max(len(unseen), 1)

    def rows_for(tokens: int, least: int, most: int) -> int:
        return int(np.clip(tokens / length, least, most))

    calibration = rows_for(_CALIBRATION_TOKENS, LEAST_CALIBRATION_ROWS, MOST_CALIBRATION_ROWS)
    search = rows_for(_SEARCH_TOKENS, 2 * LEAST_CALIBRATION_ROWS, _MOST_SEARCH_ROWS)
    check = rows_for(_CHECK_TOKENS, LEAST_CHECK_ROWS, _MOST_CHECK_ROWS)
    check = max(LEAST_CHECK_ROWS, min(check, len(unseen) - search))
    checked, spare = np.split(np.arange(len(unseen)), [check])
    # Calibration takes the spare rows from the end, so it shares some with the search only if few.
    pool = TokenBatch.concat(
        [unseen.take(spare[::-1][: calibration // 2 if len(trained_on) else None]), trained_on]
    )
    calibrated = pool.take(np.arange(min(calibration, len(pool))))
    searched = unseen.take(spare[:search]) if len(spare) >= LEAST_CALIBRATION_ROWS else calibrated
    return Samples(
        calibrated, searched, unseen.take(checked), validation and validation.first(check)
    )
