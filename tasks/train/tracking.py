"""`train.track`: sends a training's curves to Weights & Biases or MLflow."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any

from textmill.credentials import concealed
from textmill.extras import require_extra
from textmill.progress import log

Send = Callable[[int, dict[str, float]], object]


@contextmanager
def _wandb(pipeline: str, run: str, settings: dict[str, Any]) -> Iterator[Send]:
    import wandb

    # By default it also sends the console, the code's origin and a description of the machine.
    private = wandb.Settings(
        console="off",
        silent=True,
        disable_git=True,
        disable_code=True,
        disable_job_creation=True,
        x_disable_meta=True,
        x_disable_stats=True,
        x_disable_machine_info=True,
        x_save_requirements=False,
    )
    project = os.environ.get("WANDB_PROJECT", pipeline)
    with wandb.init(
        project=project, name=run, config=settings, settings=private, reinit="create_new"
    ) as opened:
        yield lambda step, figures: opened.log(figures, step=step)


@contextmanager
def _mlflow(pipeline: str, run: str, settings: dict[str, Any]) -> Iterator[Send]:
    from mlflow import MlflowClient

    client, name = MlflowClient(), os.environ.get("MLFLOW_EXPERIMENT_NAME", pipeline)
    known = client.get_experiment_by_name(name)
    experiment = known.experiment_id if known else client.create_experiment(name)
    number = client.create_run(experiment, run_name=run).info.run_id

    def send(step: int, figures: dict[str, float]) -> None:
        for key, value in figures.items():
            client.log_metric(number, key, value, step=step)

    status = "FAILED"
    try:
        for key, value in settings.items():
            client.log_param(number, key, value)
        yield send
        status = "FINISHED"
    finally:
        client.set_terminated(number, status)


_TRACKERS: dict[str, Callable[[str, str, dict[str, Any]], AbstractContextManager[Send]]] = {
    "wandb": _wandb,
    "mlflow": _mlflow,
}


@contextmanager
def tracked(
    tracker: str | None, pipeline: str, run: str, settings: dict[str, Any]
) -> Iterator[Callable[[list[dict[str, float]]], None]]:
    """Yield a function that takes the history so far. A tracker's fault never costs a training."""
    send: Send | None = None
    sent, opened = 0, ExitStack()

    @contextmanager
    def forgiving() -> Iterator[None]:
        nonlocal send
        try:
            yield
        except Exception as error:  # Each tracker has errors of its own.
            cause = concealed(str(error), os.environ.get("MLFLOW_TRACKING_URI", ""))
            log.warning("%s failed, so training goes on without it: %s", tracker, cause)
            send = None

    def update(history: list[dict[str, float]]) -> None:
        nonlocal sent
        with forgiving():
            for figures in history[sent:]:
                if send:
                    send(int(figures["step"]), {k: v for k, v in figures.items() if k != "step"})
        sent = len(history)

    if tracker:
        require_extra(tracker)
        with forgiving():
            send = opened.enter_context(_TRACKERS[tracker](pipeline, run, settings))
    try:
        yield update
    except BaseException as error:
        with forgiving():
            opened.__exit__(type(error), error, error.__traceback__)
        raise
    with forgiving():
        opened.close()
