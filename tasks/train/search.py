"""`train.search`: tries settings with Optuna, and keeps the model that does best on validation."""

import shutil
import time
from pathlib import Path
from typing import Any
from urllib.parse import quote

import optuna
from optuna.trial import FrozenTrial, Trial, TrialState

from textmill.errors import UserError
from textmill.models.objectives.learner import Job
from textmill.models.team import Team
from textmill.progress import log
from textmill.spec.training import Search
from textmill.tasks.train.checkpoint import TrainingState
from textmill.tasks.train.fit import DivergedError
from textmill.tasks.train.outcome import MODEL, SNAPSHOTS, Trained
from textmill.tasks.train.recipe import Recipe, choose_recipe
from textmill.tasks.train.training import train

_RATE_FACTORS = (0.25, 8.0)
_STATES = {
    TrialState.COMPLETE: "completed",
    TrialState.PRUNED: "pruned",
    TrialState.FAIL: "diverged",
}
_TRIALS_BEFORE_PRUNING, _RANDOM_TRIALS = 2, 5


def run_search(jobs: dict[str, Job], settings: Search, folder: Path) -> tuple[Trained, Job]:
    """`jobs` has one for each base model, the pipeline's own first. The best ends in `folder`.

    An interrupted search keeps the trials that had ended.
    """
    own_model, own = next(iter(jobs.items()))
    trials = folder / "trials"
    if not len(own.validation):
        raise UserError("train.search compares on validation rows, and there are none.")
    trials.mkdir(parents=True, exist_ok=True)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(
        storage=optuna.storages.RDBStorage(f"sqlite:///{quote(str(trials))}/study.db"),
        study_name="search",
        load_if_exists=True,
        pruner=optuna.pruners.MedianPruner(_TRIALS_BEFORE_PRUNING, n_warmup_steps=1),
    )
    seed = own.settings.seed + len(study.trials)
    study.sampler = optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=seed)
    while not _is_spent(settings, ended := study.get_trials(states=list(_STATES))):
        trial = study.ask()
        # The first trial is the pipeline as it would be with no search.
        chosen = _suggest(trial, settings, jobs) if ended else {"model": own_model}
        trial.set_user_attr("chosen", chosen)
        _try(study, trial, _with(jobs, chosen), trials / str(trial.number))
        best = study.best_trial.number if study.get_trials(states=[TrialState.COMPLETE]) else None
        for path in trials.glob("*/"):
            if path.name != str(best):
                shutil.rmtree(path)
    if not study.get_trials(states=[TrialState.COMPLETE]):
        raise UserError("Each trial of train.search diverged. Lower its `learning_rate`.")
    winner = study.best_trial
    for name in (MODEL, SNAPSHOTS):
        shutil.rmtree(folder / name, ignore_errors=True)
        if (kept := trials / str(winner.number) / name).exists():
            shutil.copytree(kept, folder / name)
    trained = Trained.model_validate_json(winner.user_attrs["trained"])
    trained.tables["trials"] = [
        {"trial": place, "state": _STATES[each.state], "best": each.number == winner.number}
        | each.user_attrs["row"]
        for place, each in enumerate(ended, 1)
    ]
    trained.summary = f"the best of {len(ended)} trials: {trained.summary}"
    return trained, _with(jobs, winner.user_attrs["chosen"])


def _is_spent(settings: Search, ended: list[FrozenTrial]) -> bool:
    seconds = sum(each.user_attrs["row"]["seconds"] for each in ended)
    out_of_time = ended and settings.time is not None and seconds >= settings.time.total_seconds()
    return len(ended) >= settings.trials or bool(out_of_time)


def _suggest(trial: Trial, settings: Search, jobs: dict[str, Job]) -> dict[str, Any]:
    model = str(trial.suggest_categorical("model", list(jobs)))
    job = jobs[model]
    method = trial.suggest_categorical("method", settings.method or [job.settings.method])
    if method == "probe":
        return {"model": model, "method": method}
    if settings.learning_rate:
        rate = trial.suggest_float("learning_rate", *settings.learning_rate, log=True)
    else:
        usual = choose_recipe(job.spec, len(job.train), job.pretrained.config.hidden_size)
        rate = usual.learning_rate * trial.suggest_float("factor", *_RATE_FACTORS, log=True)
    chosen = {"model": model, "method": method, "learning_rate": rate}
    if settings.epochs:
        chosen |= {"epochs": trial.suggest_int("epochs", *settings.epochs), "steps": None}
    return chosen


def _with(jobs: dict[str, Job], chosen: dict[str, Any]) -> Job:
    job = jobs[chosen["model"]]
    settings = job.settings.model_copy(update={k: v for k, v in chosen.items() if k != "model"})
    return job.with_settings(settings)


def _try(study: optuna.Study, trial: Trial, job: Job, folder: Path) -> None:
    start, figures = time.monotonic(), dict[str, float]()
    used: dict[str, float | None] = dict.fromkeys(("learning_rate", "epochs"))

    def prune(recipe: Recipe, state: TrainingState) -> None:
        used["learning_rate"] = recipe.learning_rate if recipe.steps else None
        used["epochs"] = recipe.steps / recipe.steps_per_epoch
        figures.update(state.history[state.best])
        if state.step:
            trial.report(state.least_error, len(state.history) - 1)
            if trial.should_prune():
                raise optuna.TrialPruned

    log.info("train: trial %d, from %s", trial.number + 1, job.spec.model)
    try:
        trained = train(
            job, folder, Team(), after_evaluation=prune, title=f"trial {trial.number + 1}"
        )
        trial.set_user_attr("trained", trained.model_dump_json())
        error, state = trained.error, TrialState.COMPLETE
    except optuna.TrialPruned:
        error, state = None, TrialState.PRUNED
    except DivergedError:
        error, state = None, TrialState.FAIL
    metric = next((name for name in job.objective.metrics if name in figures), None)
    row = {
        "model": str(job.spec.model),
        "method": job.settings.method,
        **used,
        "metric": metric,
        "value": figures.get(str(metric)),
        "seconds": time.monotonic() - start,
    }
    trial.set_user_attr("row", row)
    study.tell(trial, error, state)
