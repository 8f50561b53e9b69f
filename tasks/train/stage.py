"""The train stage: fit a model to the prepared training set, and store its weights."""

import shutil
from dataclasses import replace
from datetime import UTC, datetime

from textmill.fingerprint import fingerprint
from textmill.models.folder import ModelInfo
from textmill.models.objectives import objective_class
from textmill.models.objectives.learner import Job
from textmill.models.team import Team
from textmill.models.threads import limit_library_threads
from textmill.tasks import addresses, retraining
from textmill.tasks.assemble import open_base
from textmill.tasks.context import Context, Outcome
from textmill.tasks.features.cache import FeatureCache
from textmill.tasks.features.examples import define_examples
from textmill.tasks.features.tokens import Tokens
from textmill.tasks.metric_names import check_label_names
from textmill.tasks.planner import reason_for
from textmill.tasks.train.devices import count_processes, pick_device, precision_for
from textmill.tasks.train.job_folder import read_result, write_job
from textmill.tasks.train.outcome import MODEL, Trained
from textmill.tasks.train.processes import run_team
from textmill.tasks.train.training import train
from textmill.tasks.train.vectors import VectorCache
from textmill.warehouse.manifest import TrainingSet, Weights
from textmill.warehouse.workspace import Workspace


def run(context: Context) -> Outcome:
    spec, root, training_set = context.spec, context.store.folder, context.store.read().training_set
    assert spec.train and training_set
    limit_library_threads()
    reason, size = reason_for("train", context, "train"), count_processes(spec.train)
    address, trial = addresses.weights(context, training_set), bool(context.limit)
    precision = str(precision_for(pick_device(spec.train.device)))
    frozen = fingerprint(training_set.features, training_set.base.identity, spec.pooling, precision)
    vectors, folder = VectorCache(root / "cache" / "vectors" / frozen), root / "training" / address
    with Workspace.open(context.store) as workspace:
        job, features = prepare_job(context, workspace, training_set)
        if spec.train.method == "probe" and spec.model.name:
            job = replace(job, remembering=vectors.around)
        if size > 1:
            write_job(job, features, shared := workspace.scratch / "job", address, trial)
            run_team(shared, folder, size)
            trained = read_result(folder).trained
        else:
            trained = train(job, folder, Team(), trial)
    store_weights(context, training_set, trained, reason or "")
    computed = vectors.computed if spec.train.method == "probe" else None
    return Outcome(trained.summary, rows_in=trained.rows, rows_computed=computed)


def prepare_job(
    context: Context, workspace: Workspace, training_set: TrainingSet
) -> tuple[Job, FeatureCache]:
    spec, words = context.spec, training_set.words_folder
    assert spec.train
    if not context.limit:
        check_label_names(spec, training_set.labels)
    pretrained = open_base(context, context.store.folder / words if words else None)
    tokenizer = pretrained.tokenizer(pretrained.tokenization(spec, training_set.max_length))
    info = ModelInfo(task=spec.task, labels=training_set.labels, tokenization=tokenizer.rules)
    define_examples(context, workspace, training_set.examples)
    tokens = Tokens(context, workspace, training_set.features, tokenizer)
    examples = map(tokens.examples, ("train", "validation"))
    objective = objective_class(spec.task)(info, tokenizer)
    return Job(
        spec, spec.train, pretrained, objective, next(examples), next(examples)
    ), tokens.cache


def store_weights(
    context: Context, training_set: TrainingSet, trained: Trained, reason: str
) -> None:
    """Commit the model that is in the folder of this training set's weights."""
    spec, address = context.spec, addresses.weights(context, training_set)
    keys = {"text", "label", "tokenizer", "prepare", "train"}
    settings = spec.modelling | spec.model_dump(include=keys, by_alias=True, exclude_none=True)
    with context.store.commit() as manifest:
        manifest.weights = Weights(
            fingerprint=address,
            settings=addresses.training_settings(context, training_set),
            task=spec.task,
            pairs=spec.pairs,
            training_set=training_set,
            folder=f"training/{address}/{MODEL}",
            history=trained.history,
            reason=reason,
            finished_at=datetime.now(UTC),
            chosen=settings | {"recipe": trained.recipe},
        )
        if manifest.training_set and manifest.training_set.fingerprint == training_set.fingerprint:
            retraining.settle(context, manifest)
    for abandoned in (context.store.folder / "training").iterdir():
        if abandoned.name != address:
            shutil.rmtree(abandoned, ignore_errors=True)
