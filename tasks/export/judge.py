"""Holds candidates to the fidelity contract, on rows that no calibration or search saw."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from textmill.models import fidelity
from textmill.models.batch import Floats, TokenBatch
from textmill.models.engine import Engine
from textmill.models.folder import FP32
from textmill.models.objectives.objective import Limits, Objective
from textmill.models.onnx_engine import OnnxEngine
from textmill.progress import log
from textmill.tally import Tally
from textmill.tasks.export.samples import Samples
from textmill.tasks.export.speeds import Speeds


class Judge:
    def __init__(
        self,
        folder: Path,
        objective: Objective,
        samples: Samples,
        reference: Callable[[TokenBatch], Floats],
        speeds: Speeds,
    ) -> None:
        self._speeds = speeds
        self._folder, self._objective, self._reference = folder, objective, reference
        self._rows, self._validation = samples.check, samples.validation

    @cached_property
    def _expected(self) -> Floats:
        return self._reference(self._rows)

    @cached_property
    def _errors(self) -> Floats:
        assert self._validation
        with OnnxEngine(self._folder, FP32) as exact:
            return self._objective.evaluate(exact.run, self._validation).row_errors

    def check(
        self, engine: Engine, limits: Limits, candidate: str, chosen_by: Tally | None = None
    ) -> Tally | None:
        """What was measured, if the candidate passes. `chosen_by` is of a threshold's rows."""
        expected, rows = self._expected, self._rows
        checked = self._objective.compare(
            expected, self._speeds.run(engine.name, engine.run, rows), rows
        )
        verdict = "passes" if fidelity.keeps(checked, limits) else "fails"
        # A threshold sits at the edge of its margin, so a lucky sample has to show here.
        if chosen_by and not fidelity.surely_keeps(chosen_by + checked, limits):
            verdict = "is too close to the limit"
        if verdict == "passes" and self._validation:
            found = self._objective.evaluate(engine.run, self._validation).row_errors
            if fidelity.loses_quality(self._errors, found):
                verdict = "is worse on the validation rows"
        log.info("export: %s %s: %s", candidate, verdict, checked)
        return checked if verdict == "passes" else None
