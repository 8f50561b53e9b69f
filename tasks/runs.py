"""The record of stage runs, which also has those that were killed."""

import shutil
import time
from collections.abc import Container, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import duckdb

from textmill.errors import TextmillError
from textmill.tasks.alerts import raise_alert
from textmill.tasks.context import Context, Outcome
from textmill.warehouse.compaction import append_rows
from textmill.warehouse.database import Connection
from textmill.warehouse.queries import literal, query
from textmill.warehouse.reading import open_views
from textmill.warehouse.store import Store
from textmill.warehouse.workspace import Workspace

KILLED = "the process was killed, or its machine went down"


@dataclass(frozen=True)
class Run:
    stage: str
    started_at: datetime
    state: str
    message: str | None


@dataclass(frozen=True)
class _Unfinished:
    stage: str
    started_at: datetime
    alive: bool
    marker: Path


@contextmanager
def running(store: Store, stage: str) -> Iterator[None]:
    with store.claim("running", f"{stage}-{time.time_ns()}"):
        yield


def _unfinished(store: Store) -> list[_Unfinished]:
    found = []
    for marker, alive in store.claims("running").items():
        stage, _, nanoseconds = marker.name.partition("-")
        started_at = datetime.fromtimestamp(int(nanoseconds) / 1e9, UTC)
        found.append(_Unfinished(stage, started_at, alive, marker))
    return found


def latest_runs(store: Store, views: Connection) -> list[Run]:
    """Each stage's last one in each state, the latest first."""
    rows = views.sql(query("latest_runs")).fetchall()
    runs = [Run(stage, datetime.fromtimestamp(start, UTC), *rest) for stage, start, *rest in rows]
    with suppress(PermissionError):
        for each in _unfinished(store):
            state = ("running", None) if each.alive else ("killed", KILLED)
            runs.append(Run(each.stage, each.started_at, *state))
    return sorted(runs, key=lambda run: run.started_at, reverse=True)


def last_of_each_stage(latest: list[Run]) -> list[Run]:
    last: dict[str, Run] = {}
    for run in latest:
        last.setdefault(run.stage, run)
    return list(last.values())


def was_killed(store: Store, stages: Container[str]) -> bool:
    """Whether the last run of any of these stages was."""
    with open_views(store) as views:
        last = last_of_each_stage(latest_runs(store, views))
    return any(run.stage in stages and run.state == "killed" for run in last)


def record_earlier_kills(context: Context) -> None:
    """Call it with a lock that lets one process in."""
    for run in _unfinished(context.store):
        if not run.alive:
            record_kill(context, run.stage, run.started_at)
            shutil.rmtree(run.marker, ignore_errors=True)


def record_kill(context: Context, stage: str, started_at: datetime) -> None:
    record(context, stage, started_at, None, "killed", Outcome(KILLED))


def record_failure(context: Context, stage: str, started_at: datetime, error: Exception) -> None:
    if error in context.recorded_errors:
        return
    context.recorded_errors.append(error)
    seconds = (datetime.now(UTC) - started_at).total_seconds()
    # On a full disk this fails too, and the first error is the one to show.
    with suppress(OSError, duckdb.Error, TextmillError):
        record(context, stage, started_at, seconds, "failed", Outcome(str(error)))


def record(
    context: Context,
    stage: str,
    started_at: datetime,
    seconds: float | None,
    state: str,
    outcome: Outcome,
) -> None:
    row = query(
        "run",
        stage=literal(stage),
        started_at=literal(started_at),
        seconds=literal(seconds and round(seconds, 3)),
        state=literal(state),
        rows_in=literal(outcome.rows_in),
        rows_computed=literal(outcome.rows_computed),
        message=literal(outcome.summary.replace("\0", "")),
    )
    with Workspace.open(context.store) as workspace, workspace.commit() as manifest:
        append_rows(workspace, manifest.runs, row)
        if state == "killed":
            raise_alert(context, manifest, "failure", f"The stage {stage} did not end: {KILLED}.")
