"""The train stage: fit a model to the prepared training set, and store its weights."""

from pathlib import Path

from textmill.extras import require_extra
from textmill.models.objectives.learner import Job
from textmill.models.team import Team
from textmill.models.threads import limit_library_threads
from textmill.tasks import addresses
from textmill.tasks.context import Context, Outcome
from textmill.tasks.planner import reason_for
from textmill.tasks.train.devices import count_processes
from textmill.tasks.train.job_folder import read_result, write_job
from textmill.tasks.train.label_issues import doubt_labels, has_label_issues
from textmill.tasks.train.learning_curve import measure_curve, require_validation
from textmill.tasks.train.outcome import Trained
from textmill.tasks.train.prepared import Prepared
from textmill.tasks.train.processes import run_team
from textmill.tasks.train.training import train
from textmill.tasks.train.weights import store_weights
from textmill.warehouse.workspace import Workspace


def run(context: Context) -> Outcome:
    spec, training_set = context.spec, context.store.read().training_set
    assert spec.train and training_set
    limit_library_threads()
    reason = reason_for("train", context, "train")
    address = addresses.weights(context, training_set)
    folder = context.store.folder / "training" / address
    with Workspace.open(context.store) as workspace:
        own = used = Prepared(context, workspace, training_set)
        job = own.job
        require_validation(job)
        # A trial with --limit only shows that the pipeline runs.
        if spec.train.search and not context.limit:
            trained, job, used = _search(own, folder)
        else:
            trained = _train(own, folder, workspace.scratch / "job", bool(context.limit))
        computed = used.vectors.computed if spec.train.method == "probe" else None
        if spec.train.learning_curve and not context.limit:
            trained.tables["learning_curve"] = measure_curve(job, trained, folder)
        doubts = doubt_labels(job, used.tokens.examples("test")) if has_label_issues(job) else None
    store_weights(context, training_set, trained, reason or "", used.training_set, doubts)
    return Outcome(trained.summary, rows_in=trained.rows, rows_computed=computed)


def _train(prepared: Prepared, folder: Path, shared: Path, trial: bool) -> Trained:
    job = prepared.job
    if (size := count_processes(job.settings)) == 1:
        return train(job, folder, Team(), trial)
    write_job(job, prepared.tokens.cache, shared, folder.name, trial)
    run_team(shared, folder, size)
    return read_result(folder).trained


def _search(own: Prepared, folder: Path) -> tuple[Trained, Job, Prepared]:
    require_extra("search")
    from textmill.tasks.train.search import run_search

    settings = own.job.settings.search
    assert settings
    bases = {str(own.job.spec.model): own}
    # A wrong name shows now, and not hours later. The pipeline's own model keeps its revision.
    bases |= {name: own.starting_from(name) for name in settings.model if name not in bases}
    trained, job = run_search({name: each.job for name, each in bases.items()}, settings, folder)
    return trained, job, bases[str(job.spec.model)]
