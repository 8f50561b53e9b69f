"""Runs the stages that the planner finds out of date, under their locks, and records each run."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from importlib import import_module

import duckdb

from textmill.errors import TextmillError
from textmill.progress import log
from textmill.tasks.context import Context, Outcome
from textmill.tasks.features.columns import example_label, example_texts
from textmill.tasks.planner import (
    Goal,
    Stage,
    needed_sources,
    reason_for,
    selections_for,
    stages_of,
)
from textmill.tasks.score.sides import candidates_of
from textmill.warehouse.queries import literal, query
from textmill.warehouse.workspace import Workspace

_MODULES: dict[Stage, str] = {
    "ingest": "ingest.stage",
    "features": "features.stage",
    "train": "train.stage",
    "export": "export.stage",
    "promote": "promote",
    "score": "score.stage",
}
_MODEL_STAGES: tuple[Stage, ...] = ("features", "train", "export", "promote")
_RUNS_PER_PART = 10_000


@dataclass(frozen=True)
class StageRun:
    stage: Stage
    seconds: float
    outcome: Outcome


Wrap = Callable[[Stage, Callable[[], StageRun]], StageRun]
"""How a caller runs one step: a flow makes it a Prefect task."""


def execute(context: Context, goal: Goal, wrap: Wrap = lambda _, step: step()) -> list[StageRun]:
    stages, store = stages_of(context, goal), context.store
    done: list[StageRun] = []

    def run_if_due(*wanted: Stage) -> None:
        for stage in wanted:
            if stage in stages and (reason := reason_for(stage, context, goal)):
                log.info("%s: %s", stage, reason)
                done.append(wrap(stage, partial(_run, stage, context, goal)))

    def update_model(wait: bool) -> bool:
        with store.lock("train", wait) as held:
            if held:
                run_if_due(*_MODEL_STAGES)
        return held

    with store.lock("ingest"):
        run_if_due("ingest")
    context.digests.save()
    if goal != "ingest":
        _check_columns(context, goal)
    if any(reason_for(stage, context, goal) for stage in stages if stage in _MODEL_STAGES):
        # Where a model is live, neither a training elsewhere nor a failed one costs the night.
        can_score = "score" in stages and store.read().live is not None
        try:
            updated = update_model(wait=not can_score)
        except TextmillError:
            if can_score:
                run_if_due("score")
            raise
        if not updated:
            log.info("another run is training, so the live model scores first")
            run_if_due("score")
            if goal == "run":
                update_model(wait=True)
    run_if_due("score")
    return done


def _check_columns(context: Context, goal: Goal) -> None:
    """Find a wrong column name now, and not after a model was loaded or trained."""
    spec, manifest = context.spec, context.store.read()
    with Workspace.open(context.store) as workspace:
        for selection in selections_for(context, goal):
            columns = selection.bind(workspace, manifest, "_checked")
            if selection.key.startswith("train."):
                example_texts(spec, columns)
                example_label(spec, columns)
            elif spec.score and selection.key == "score.from":
                columns.texts(spec.scored_text)
                for name in spec.score.key:
                    columns.find(name, "score.key")
                for name in spec.score.match.within if spec.score.match else ():
                    columns.find(name, "score.match.within")
            else:
                candidates_of(spec, columns)


def _run(stage: Stage, context: Context, goal: Goal) -> StageRun:
    started_at, start = datetime.now(UTC), time.monotonic()
    try:
        # Imported only now, since some stages load torch.
        module = import_module(f"textmill.tasks.{_MODULES[stage]}")
        arguments = [needed_sources(context, goal)] if stage == "ingest" else []
        outcome = module.run(context, *arguments)
    except Exception as error:
        failed = StageRun(stage, time.monotonic() - start, Outcome(str(error)))
        # On a full disk this fails too, and the first error is the one to show.
        with suppress(OSError, duckdb.Error, TextmillError):
            _record(context, failed, started_at, "failed")
        raise
    run = StageRun(stage, time.monotonic() - start, outcome)
    _record(context, run, started_at, "completed")
    return run


def _record(context: Context, run: StageRun, started_at: datetime, state: str) -> None:
    row = query(
        "run",
        stage=literal(run.stage),
        started_at=literal(started_at),
        seconds=literal(round(run.seconds, 3)),
        state=literal(state),
        rows_in=literal(run.outcome.rows_in),
        rows_computed=literal(run.outcome.rows_computed),
        message=literal(run.outcome.summary.replace("\0", "")),
    )
    with Workspace.open(context.store) as workspace, workspace.commit() as manifest:
        if manifest.runs and manifest.runs[-1].rows < _RUNS_PER_PART:
            row = f"from {workspace.scan([manifest.runs.pop()])} union all {row}"
        manifest.runs.append(workspace.write(row))
