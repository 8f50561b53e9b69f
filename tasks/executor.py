"""Runs the stages that the planner finds out of date, under their locks, and records each run."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from importlib import import_module

from textmill.errors import TextmillError
from textmill.progress import log
from textmill.tasks import retraining, runs
from textmill.tasks.alerts import raise_alert
from textmill.tasks.context import Context, Outcome
from textmill.tasks.planner import Goal, Stage, needed_sources, reason_for, stages_of
from textmill.tasks.preflight import check_pipeline

_MODULES: dict[Stage, str] = {"promote": "registry"}
_MODEL_STAGES: tuple[Stage, ...] = ("features", "train", "export", "promote")


@dataclass(frozen=True)
class StageRun:
    stage: Stage
    seconds: float
    outcome: Outcome


Wrap = Callable[[Stage, Callable[[], StageRun]], StageRun]
"""How a caller runs one step: a flow makes it a Prefect task."""


def execute(context: Context, goal: Goal, wrap: Wrap = lambda _, step: step()) -> list[StageRun]:
    if goal == "retrain":
        retraining.request(context)
    execution = _Execution(context, goal, wrap)
    with context.store.lock("ingest"):
        runs.record_killed(context)
        execution.run_if_due("ingest")
    context.digests.save()
    if goal != "ingest" and execution.stages:
        check_pipeline(context, goal)
    # What the monitor finds may call for a retraining.
    if execution.update() and execution.is_due("train"):
        execution.update()
    if "train" in execution.stages:
        retraining.settle_if_unchanged(context)
    return execution.done


class _Execution:
    def __init__(self, context: Context, goal: Goal, wrap: Wrap) -> None:
        self._context, self._goal, self._wrap = context, goal, wrap
        self.stages, self.done = stages_of(context, goal), list[StageRun]()

    def is_due(self, stage: Stage) -> str | None:
        return reason_for(stage, self._context, self._goal) if stage in self.stages else None

    def run_if_due(self, *stages: Stage) -> bool:
        count = len(self.done)
        for stage in stages:
            if reason := self.is_due(stage):
                log.info("%s: %s", stage, reason)
                self.done.append(self._wrap(stage, partial(_run, stage, self._context, self._goal)))
        return len(self.done) > count

    def update(self) -> bool:
        """All after ingest. The result is whether the monitor ran."""
        if any(map(self.is_due, _MODEL_STAGES)):
            # Where a model is live, neither a training elsewhere nor a failed one costs the night.
            can_score = "score" in self.stages and self._context.store.read().live is not None
            try:
                updated = self._update_model(wait=not can_score)
            except Exception:
                if can_score:
                    self.run_if_due("score")
                raise
            if not updated:
                log.info("another run is training, so the live model scores first")
                self.run_if_due("score")
                if self._goal == "run":
                    self._update_model(wait=True)
        self.run_if_due("score")
        try:
            return self.run_if_due("monitor")
        except TextmillError as error:
            # The predictions are out, and a fault in the labels is no reason to fail the night.
            with self._context.store.commit() as manifest:
                raise_alert(self._context, manifest, "failure", f"Monitoring failed: {error}")
            return False

    def _update_model(self, wait: bool) -> bool:
        with self._context.store.lock("train", wait) as held:
            if held:
                self.run_if_due(*_MODEL_STAGES)
        return held


def _run(stage: Stage, context: Context, goal: Goal) -> StageRun:
    started_at, start = datetime.now(UTC), time.monotonic()
    with runs.running(context.store, stage):
        try:
            # Imported only now, since some stages load torch.
            module = import_module(f"textmill.tasks.{_MODULES.get(stage, stage)}.stage")
            arguments = [needed_sources(context, goal)] if stage == "ingest" else []
            outcome = module.run(context, *arguments)
        except Exception as error:
            runs.record_failure(context, stage, started_at, error)
            raise
        run = StageRun(stage, time.monotonic() - start, outcome)
        runs.record(context, stage, started_at, run.seconds, "completed", outcome)
    return run
