"""Divides real rows between calibration, the searches, a student, and the check that none sees."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from textmill.models.batch import TokenBatch
from textmill.models.examples import Examples
from textmill.models.fidelity import LEAST_CHECK_ROWS
from textmill.models.objectives.objective import Limits

LEAST_CALIBRATION_ROWS = 64
MOST_CALIBRATION_ROWS = 400
_MOST_CHECK_ROWS, _MOST_SEARCH_ROWS = 2000, 256
MOST_UNSEEN_ROWS = _MOST_CHECK_ROWS + _MOST_SEARCH_ROWS + MOST_CALIBRATION_ROWS
# Long texts take fewer rows, so that export takes about as long.
_CHECK_TOKENS, _SEARCH_TOKENS, _CALIBRATION_TOKENS = 32_000, 5000, 6000


LEAST_THRESHOLD_ROWS, LEAST_LESSON_ROWS = 500, 500
_MOST_THRESHOLD_ROWS, MOST_LESSON_ROWS = 3000, 30_000
MOST_UNSEEN_ROWS_FOR_A_STUDENT = _MOST_CHECK_ROWS + _MOST_THRESHOLD_ROWS + MOST_LESSON_ROWS
_ROWS_FOR_EACH_CHECKED = 8
_THRESHOLD_TOKENS, _LESSON_TOKENS = 80_000, 500_000


@dataclass(frozen=True)
class StudentSamples:
    lessons: TokenBatch
    threshold: TokenBatch


@dataclass(frozen=True)
class Samples:
    calibration: TokenBatch
    search: TokenBatch
    check: TokenBatch
    validation: Examples | None
    student: StudentSamples | None = None


def enough_for_int8(unseen: int, trained_on: int) -> bool:
    spare = unseen - LEAST_CHECK_ROWS
    return spare >= 0 and spare + trained_on >= LEAST_CALIBRATION_ROWS


def enough_for_a_student(unseen: int, trained_on: int) -> bool:
    spare = unseen - LEAST_CHECK_ROWS - LEAST_THRESHOLD_ROWS
    return spare >= 0 and spare + trained_on >= LEAST_LESSON_ROWS


def _rows_for(unseen: TokenBatch, tokens: int, least: int, most: int) -> int:
    return int(np.clip(tokens * len(unseen) / max(len(unseen.ids), 1), least, most))


def divide(
    unseen: TokenBatch, trained_on: TokenBatch, validation: Examples | None, for_student: bool
) -> Samples:
    """Only `unseen` rows judge a graph, since a model is too sure of the rows it trained on."""
    rows_for = partial(_rows_for, unseen)
    calibration = rows_for(_CALIBRATION_TOKENS, LEAST_CALIBRATION_ROWS, MOST_CALIBRATION_ROWS)
    search = rows_for(_SEARCH_TOKENS, 2 * LEAST_CALIBRATION_ROWS, _MOST_SEARCH_ROWS)
    check = rows_for(_CHECK_TOKENS, LEAST_CHECK_ROWS, _MOST_CHECK_ROWS)
    room = len(unseen) // _ROWS_FOR_EACH_CHECKED if for_student else len(unseen) - search
    check = max(LEAST_CHECK_ROWS, min(check, room))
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


def with_student(
    samples: Samples,
    unseen: TokenBatch,
    trained_on: TokenBatch,
    teachable: NDArray[np.bool_],
    limits: Limits,
) -> Samples:
    """Divide the unseen rows that follow the checked ones. `teachable` marks possible lessons."""
    start = len(samples.check)
    wanted = _rows_for(unseen, _THRESHOLD_TOKENS, LEAST_THRESHOLD_ROWS, _MOST_THRESHOLD_ROWS)
    # A mean is known well from few rows. A rare change of answer is not.
    room = 0 if limits.bounds_a_mean else (len(unseen) + len(trained_on) - start) // 2
    end = min(start + max(LEAST_THRESHOLD_ROWS, min(wanted, room)), len(unseen))
    lessons = TokenBatch.concat([unseen.take(end + np.flatnonzero(teachable[end:])), trained_on])
    count = min(
        len(lessons), _rows_for(unseen, _LESSON_TOKENS, LEAST_LESSON_ROWS, MOST_LESSON_ROWS)
    )
    student = StudentSamples(lessons.take(np.arange(count)), unseen.take(np.arange(start, end)))
    return replace(samples, student=student)
