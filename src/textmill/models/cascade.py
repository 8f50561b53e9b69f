"""The engine of fidelity `fast`: a student answers where it is sure, and passes the rest on."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from textmill.models.batch import TokenBatch
from textmill.models.engine import Answers, Engine
from textmill.models.framing import count_outputs
from textmill.models.objectives.objective import Objective
from textmill.progress import Advance


def outputs_of_rows(
    objective: Objective, batch: TokenBatch, rows: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """For each of the batch's outputs, whether it belongs to one of these rows."""
    return np.repeat(rows, count_outputs(batch, objective.info.tokenization))


class Cascade(Engine):
    def __init__(self, student: Engine, full: Engine, objective: Objective, threshold: float):
        self.student, self.full = student, full
        self._objective, self._threshold = objective, threshold
        self.name = student.name

    @property
    def names(self) -> list[str]:
        return [self.name, self.full.name]

    def close(self) -> None:
        self.student.close()
        self.full.close()

    def start(self, batch: TokenBatch, advance: Advance | None = None) -> Callable[[], Answers]:
        outputs = self.student.run(batch)
        # An output that is not a number is unsure too.
        unsure = ~(self._objective.sureness(outputs, batch) >= self._threshold)
        passed_on = batch.take(np.flatnonzero(unsure))
        full = self.full.start(passed_on, advance) if len(passed_on) else None

        def wait() -> Answers:
            if full:
                outputs[outputs_of_rows(self._objective, batch, unsure)] = full().outputs
            if advance:
                advance(len(batch) - len(passed_on))
            return Answers(outputs, np.where(unsure, self.full.name, self.name))

        return wait
