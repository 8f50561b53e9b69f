"""The Prefect flows. Each takes the path of a pipeline file, and runs each due stage as a task."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from prefect import Flow, flow, get_run_logger, task
from prefect.cache_policies import NO_CACHE

from textmill.progress import log
from textmill.spec.load import PipelineFile
from textmill.tasks.executor import StageRun, execute
from textmill.tasks.planner import Goal, Stage
from textmill.tasks.trial import open_context


def _as_task(stage: Stage, step: Callable[[], StageRun]) -> StageRun:
    # The warehouse knows what is up to date. Prefect's cache would skip work that is due.
    @task(name=stage, cache_policy=NO_CACHE, persist_result=False)
    def run_step() -> StageRun:
        return step()

    return run_step()


class _ToRunLog(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._run_log = get_run_logger()

    def emit(self, record: logging.LogRecord) -> None:
        self._run_log.log(record.levelno, "%s", record.getMessage())


@contextmanager
def _logging_to_prefect() -> Iterator[None]:
    log.addHandler(handler := _ToRunLog())
    try:
        yield
    finally:
        log.removeHandler(handler)


def _flow_for(goal: Goal, description: str) -> Flow[[str, int | None], list[StageRun]]:
    def reach_goal(path: str, limit: int | None = None) -> list[StageRun]:
        with _logging_to_prefect(), open_context(PipelineFile.read(path), goal, limit) as context:
            return execute(context, goal, _as_task)

    reach_goal.__name__ = reach_goal.__qualname__ = goal
    return flow(name=f"textmill-{goal}", description=description, persist_result=False)(reach_goal)


run = _flow_for("run", "Everything that is out of date, from ingest to scoring.")
ingest = _flow_for("ingest", "Files to Parquet.")
train = _flow_for("train", "Ingest, prepare features, train, export and promote.")
score = _flow_for("score", "Ingest, then score what is new. Never trains.")
