"""One whole training, from a job to a model folder. It needs no warehouse."""

import shutil
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

import torch

from textmill.files import move_into_place
from textmill.models.objectives import learner_class
from textmill.models.objectives.learner import Job
from textmill.models.objectives.objective import RowObjective
from textmill.models.team import Team
from textmill.progress import log
from textmill.tasks.train.checkpoint import Checkpoint, TrainingState
from textmill.tasks.train.devices import name_of, pick_device, precision_for
from textmill.tasks.train.fit import Trainer
from textmill.tasks.train.outcome import CHECKPOINT, MODEL, SNAPSHOTS, Trained
from textmill.tasks.train.recipe import Recipe, choose_recipe
from textmill.tasks.train.tracking import tracked


def train(
    job: Job,
    folder: Path,
    team: Team,
    trial: bool = False,
    after_evaluation: Callable[[Recipe, TrainingState], None] = lambda *_: None,
    title: str = "training",
) -> Trained:
    """The leader keeps its checkpoint, its snapshots and at last the model in `folder`."""
    device, every = pick_device(job.settings.device, team.local_rank), job.settings.snapshot_every
    job, precision = job.afresh(), precision_for(device)
    torch.manual_seed(job.settings.seed)
    learner = learner_class(job.spec.task)(job)
    learner.team = team

    def save(target: Path) -> None:
        # A killed run may have left a draft.
        for old in (draft := folder / "unfinished", target):
            shutil.rmtree(old, ignore_errors=True)
        job.pretrained.save(learner.network, draft, job.objective.info)
        move_into_place(draft, target)

    def keep_snapshot(step: int) -> None:
        if every and step % every == 0:
            save(folder / SNAPSHOTS / str(step))

    recipe = choose_recipe(job.spec, learner.size, job.pretrained.config.hidden_size, trial)
    hardware = {"device": device.type, "processes": team.size, "precision": name_of(precision)}
    where = f"{team.size} {device.type} devices" if team.size > 1 else device.type
    log.info("train: %s, on %s in %s", recipe, where, name_of(precision))
    tracker = job.settings.track if team.leads and not trial else None
    chosen = asdict(recipe) | hardware
    with tracked(tracker, job.spec.name, title, chosen | {"model": str(job.spec.model)}) as update:

        def evaluated(state: TrainingState) -> None:
            update(state.history)
            after_evaluation(recipe, state)

        trainer = Trainer(learner, recipe, device, precision, keep_snapshot, evaluated)
        state = trainer.fit(Checkpoint(folder / CHECKPOINT))
    if team.leads:
        save(folder / MODEL)
    best = state.history[state.best]["step"]
    kept = f"step {best:,}" if best else "the encoder as it was"
    if state.step and not best and isinstance(job.objective, RowObjective):
        kept += ", which `method: probe` gives sooner"
    return Trained(
        history=state.history,
        best=state.best,
        error=state.least_error,
        recipe=chosen,
        rows=learner.size,
        summary=f"{state.step:,} steps on {learner.size:,} rows; kept {kept}",
    )
