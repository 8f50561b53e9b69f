"""Runs the stages that the planner finds out of date, under their locks, and records each run."""

import time
from collections.abc import Callable
from contextlib import suppress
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
from textmill.tasks.score.ahead import load_live_model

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
    context.store.require_working_locks()
    execution = _Execution(context, goal, wrap)
    try:
        execution.reach()
    except Exception:
        ingest_failed = "ingest" in execution.started and not execution.done
        if has_night_to_save(context, goal) and not (goal == "score" and ingest_failed):
            # The first error is the one to show. A stage records its own.
            with suppress(Exception):
                _Execution(context, "score", wrap).save_the_night(execution.started)
        raise
    return execution.done


def has_night_to_save(context: Context, goal: Goal) -> bool:
    """Whether a fault on the side of training still leaves rows to score or labels to count."""
    manifest = context.store.read()
    return bool(
        goal in ("run", "score") and context.spec.score and (manifest.live or manifest.weights)
    )


class _Execution:
    def __init__(self, context: Context, goal: Goal, wrap: Wrap) -> None:
        self._context, self._goal, self._wrap = context, goal, wrap
        self._stages = stages_of(context, goal)
        self.started: set[Stage] = set()
        self.done: list[StageRun] = []

    def reach(self) -> None:
        context = self._context
        if self._goal == "retrain":
            retraining.request(context)
        if self._goal == "score":
            load_live_model(context)
        self._ingest()
        if self._goal != "ingest" and self._stages:
            check_pipeline(context, self._goal)
        self._update_model_and_table()
        # What the monitor finds may call for a retraining.
        if self._monitor() and self._is_due("train"):
            self._update_model_and_table()
            self._monitor()
        if "train" in self._stages:
            retraining.settle_if_unchanged(context)

    def save_the_night(self, tried: set[Stage]) -> None:
        """Score with the live model, unless it was scoring or delivery that failed."""
        self._ingest()
        try:
            if tried.isdisjoint(("score", "deliver")) and self._context.store.read().live:
                check_pipeline(self._context, "score")
                self._run_if_due("score", "deliver")
        finally:
            self._monitor()

    def _is_due(self, stage: Stage) -> str | None:
        return reason_for(stage, self._context, self._goal) if stage in self._stages else None

    def _run_if_due(self, *stages: Stage) -> bool:
        count = len(self.done)
        for stage in stages:
            if reason := self._is_due(stage):
                log.info("%s: %s", stage, reason)
                self.started.add(stage)
                self.done.append(self._wrap(stage, partial(_run, stage, self._context, self._goal)))
        return len(self.done) > count

    def _ingest(self) -> None:
        with self._context.store.lock("ingest"):
            runs.record_earlier_kills(self._context)
            # Another run may have stored files that an earlier listing lacks.
            self._context.listings.clear()
            self._run_if_due("ingest")
        self._context.digests.save()

    def _update_model_and_table(self) -> None:
        if any(map(self._is_due, _MODEL_STAGES)):
            can_score = "score" in self._stages and self._context.store.read().live is not None
            if can_score and runs.was_killed(self._context.store, _MODEL_STAGES):
                self._score_first()
            if not self._update_model(wait=not can_score):
                log.info("another run is training, so the live model scores first")
                self._run_if_due("score", "deliver")
                if self._goal == "run":
                    self._update_model(wait=True)
        self._run_if_due("score", "deliver")

    def _score_first(self) -> None:
        """What was killed once may be killed each time, and leaves no chance to save the night."""
        log.info("the last training or export was killed, so the live model scores first")
        try:
            self._run_if_due("score", "deliver")
        except TextmillError as error:
            # The new model may be what mends this, and scoring is tried again after it.
            log.warning("%s", error)
        self._monitor()

    def _update_model(self, wait: bool) -> bool:
        with self._context.store.lock("train", wait) as held:
            if held:
                self._run_if_due(*_MODEL_STAGES)
        return held

    def _monitor(self) -> bool:
        try:
            return self._run_if_due("monitor")
        except TextmillError as error:
            # The predictions are out, and a fault in the labels is no reason to fail the night.
            with self._context.store.commit() as manifest:
                raise_alert(self._context, manifest, "failure", f"Monitoring failed: {error}")
            return False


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
        except KeyboardInterrupt:
            raise
        except BaseException:
            # Within a flow, Prefect turns SIGTERM into an exception, so no marker stays.
            runs.record_kill(context, stage, started_at)
            raise
        run = StageRun(stage, time.monotonic() - start, outcome)
        runs.record(context, stage, started_at, run.seconds, "completed", outcome)
    return run
