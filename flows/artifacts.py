"""What a flow run shows in Prefect's UI: its log, its progress and its figures."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import cast
from uuid import UUID

import httpx
from prefect import get_run_logger
from prefect.artifacts import (
    create_progress_artifact,
    create_table_artifact,
    update_progress_artifact,
)

from textmill import progress
from textmill.tasks.asking import run_query
from textmill.tasks.context import Context
from textmill.tasks.executor import StageRun


class _ToRunLog(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._run_log = get_run_logger()

    def emit(self, record: logging.LogRecord) -> None:
        self._run_log.log(record.levelno, "%s", record.getMessage())


@contextmanager
def showing_log() -> Iterator[None]:
    progress.log.addHandler(handler := _ToRunLog())
    try:
        yield
    finally:
        progress.log.removeHandler(handler)


@contextmanager
def showing_progress() -> Iterator[None]:
    bars: dict[str, UUID] = {}

    def show(title: str, share: float) -> None:
        # Work goes on while the server restarts.
        with suppress(httpx.HTTPError):
            if title in bars:
                update_progress_artifact(bars[title], 100 * share)
            else:
                bars[title] = cast(UUID, create_progress_artifact(100 * share, description=title))

    token = progress.watcher.set(show)
    try:
        yield
        for title in bars:
            show(title, 1)
    finally:
        progress.watcher.reset(token)


def show_results(context: Context, runs: list[StageRun]) -> None:
    counts = [
        {"stage": run.stage, "seconds": round(run.seconds, 1), **vars(run.outcome)} for run in runs
    ]
    tables, stages = {"rows": counts}, {run.stage for run in runs}
    queries = {
        "export": ("metrics", "from metrics where version = (select max(version) from models)"),
        "monitor": (
            "live-metrics",
            "from live_metrics semi join (from models where live) using (version)",
        ),
    }
    for name, sql in (each for stage, each in queries.items() if stage in stages):
        tables[name] = run_query(context, sql).to_pylist()
    prefix = re.sub(
        "[^a-z0-9]+", "-", f"textmill-{context.spec.name}{'-trial' * bool(context.limit)}-".lower()
    )
    for name, rows in tables.items():
        if rows:
            with suppress(httpx.HTTPError):
                create_table_artifact(rows, key=prefix + name)
