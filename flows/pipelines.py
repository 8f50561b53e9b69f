"""The Prefect flows. Each takes the path of a pipeline file, and runs each due stage as a task."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from prefect import Flow, State, flow, get_client, task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.filters import FlowRunFilter
from prefect.runtime import deployment, flow_run
from prefect.states import Cancelled

from textmill.errors import PassingError
from textmill.flows import events
from textmill.flows.artifacts import show_results, showing_log, showing_progress
from textmill.flows.attend import attended
from textmill.progress import log
from textmill.spec.load import PipelineFile
from textmill.tasks.context import Context
from textmill.tasks.executor import StageRun, execute
from textmill.tasks.planner import Goal, Stage

_RETRY_SECONDS: list[float] = [2, 10, 40]


def _is_passing(_task: object, _run: object, state: State[Any]) -> bool:
    return isinstance(state.data, PassingError)


def _as_task(stage: Stage, step: Callable[[], StageRun]) -> StageRun:
    @task(
        name=stage,
        task_run_name=stage,
        # The warehouse knows what is up to date. Prefect's cache would skip work that is due.
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(_RETRY_SECONDS),
        retry_delay_seconds=_RETRY_SECONDS,
        retry_condition_fn=_is_passing,
    )
    def run_step() -> StageRun:
        with showing_progress():
            return step()

    return run_step()


def _take_over(name: str) -> None:
    """Name this run, and cancel the ticks that piled up, which would find the same work."""
    now = datetime.now(UTC)
    with get_client(sync_client=True) as client:
        client.set_flow_run_name(flow_run.id, f"{name} {now:%Y-%m-%d %H:%M:%S}")
        if not deployment.id:
            return
        overdue = {
            "deployment_id": {"any_": [deployment.id]},
            "state": {"type": {"any_": ["SCHEDULED"]}},
            "next_scheduled_start_time": {"before_": now},
        }
        own = client.read_flow_run(flow_run.id).parameters
        for run in client.read_flow_runs(flow_run_filter=FlowRunFilter.model_validate(overdue)):
            if run.parameters == own:
                client.set_flow_run_state(run.id, Cancelled(message="Another run took its work."))


def _reach(context: Context, goal: Goal) -> list[StageRun]:
    if (
        goal == "score"
        and deployment.id
        and context.spec.train
        and not context.store.read().weights
    ):
        log.info("There is no trained model yet.")
        return []
    runs = execute(context, goal, _as_task)
    show_results(context, runs)
    return runs


def _flow_for(goal: Goal, description: str) -> Flow[[str, int | None], list[StageRun]]:
    def reach_goal(path: str, limit: int | None = None) -> list[StageRun]:
        file = PipelineFile.read(path)
        _take_over(file.spec.name)
        if deployment.id:
            log.info("%s: starting %s", file.spec.name, goal)
        with showing_log(), attended(file, goal, limit) as context:
            was_live = context.store.read().live
            try:
                return _reach(context, goal)
            except Exception as error:
                if deployment.id:
                    log.warning("%s: %s failed: %s", file.spec.name, goal, error)
                raise
            finally:
                if goal == "score" and not limit:
                    events.wake_training(context)
                elif goal in ("train", "retrain", "release") and not limit:
                    events.wake_scoring(context, was_live)

    reach_goal.__name__ = reach_goal.__qualname__ = goal
    return flow(name=f"textmill-{goal}", description=description, persist_result=False)(reach_goal)


run = _flow_for("run", "Everything that is out of date, from ingest to scoring.")
ingest = _flow_for("ingest", "Files to Parquet.")
train = _flow_for("train", "Ingest, then train, export and promote if the rules call for it.")
retrain = _flow_for("retrain", "The same, whenever the training data has changed.")
score = _flow_for("score", "Ingest, then score what is new. Never trains.")
publish = _flow_for("publish", "Bring the predictions in line with the live version.")
prepare = _flow_for("prepare", "Ingest, then make the features for a training elsewhere.")
release = _flow_for("release", "Export and promote weights that were trained elsewhere.")
