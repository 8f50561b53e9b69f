"""`train.learning_curve`: the same training on fewer rows, which shows what more labels bring."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from textmill.errors import UserError
from textmill.files import replacing
from textmill.models.objectives.learner import Job
from textmill.models.team import Team
from textmill.progress import log
from textmill.tasks.train.outcome import Trained
from textmill.tasks.train.training import train


def require_validation(job: Job) -> None:
    if job.settings.learning_curve and not len(job.validation):
        raise UserError("train.learning_curve is measured on validation rows, and there are none.")


def measure_curve(job: Job, whole: Trained, folder: Path) -> list[dict[str, Any]]:
    """The rows of its view. Each size has the rows of the smaller ones."""
    order = np.random.default_rng(job.settings.seed).permutation(len(job.train))
    points = {}
    for size in sorted(set(job.settings.learning_curve)):
        if size >= len(order):
            log.info("train: the learning curve ends at the %d rows that there are", len(order))
            break
        if not (result := folder / f"curve-{size}.json").exists():
            smaller = replace(job, train=job.train.subset(np.sort(order[:size])))
            smaller = smaller.with_settings(
                job.settings.model_copy(update={"snapshot_every": None})
            )
            trained = train(smaller, folder / "curve" / str(size), Team(), title=f"{size} rows")
            with replacing(result) as draft:
                draft.write_text(trained.model_dump_json(), "utf-8")
            shutil.rmtree(folder / "curve")
        points[size] = Trained.model_validate_json(result.read_bytes())
    return [
        {"rows": size, "metric": metric, "value": value}
        for size, trained in (points | {len(order): whole}).items()
        for metric, value in trained.history[trained.best].items()
        if metric in job.objective.metrics
    ]
