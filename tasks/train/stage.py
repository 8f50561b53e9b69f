"""The train stage: fit a model to the prepared training set, and store its weights."""

import shutil
from dataclasses import asdict, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import torch

from textmill.files import move_into_place
from textmill.fingerprint import fingerprint
from textmill.models.folder import ModelInfo
from textmill.models.objectives import learner_class, objective_class
from textmill.models.objectives.learner import Job
from textmill.models.threads import limit_library_threads
from textmill.progress import log
from textmill.spec.schema import Spec
from textmill.tasks import addresses, retraining
from textmill.tasks.assemble import open_base
from textmill.tasks.base import SNAPSHOTS
from textmill.tasks.context import Context, Outcome
from textmill.tasks.features.examples import define_examples
from textmill.tasks.features.tokens import Tokens
from textmill.tasks.metric_names import check_label_names
from textmill.tasks.planner import reason_for
from textmill.tasks.train.checkpoint import Checkpoint
from textmill.tasks.train.devices import has_bf16, pick_device
from textmill.tasks.train.fit import Trainer
from textmill.tasks.train.recipe import choose_recipe
from textmill.tasks.train.vectors import VectorCache
from textmill.warehouse.manifest import TrainingSet, Weights
from textmill.warehouse.workspace import Workspace


def run(context: Context) -> Outcome:
    spec, root, training_set = context.spec, context.store.folder, context.store.read().training_set
    assert spec.train and training_set
    if not context.limit:
        check_label_names(spec, training_set.labels)
    limit_library_threads()
    reason = reason_for("train", context, "train")
    device, every = pick_device(spec.train.device), spec.train.snapshot_every
    address = addresses.weights(context, training_set)
    folder, bf16 = root / "training" / address, has_bf16(device)
    frozen = fingerprint(training_set.features, training_set.base.identity, spec.pooling, bf16)
    vectors = VectorCache(root / "cache" / "vectors" / frozen)
    with Workspace.open(context.store) as workspace:
        job = _job(context, workspace, training_set, vectors)
        torch.manual_seed(spec.train.seed)
        learner = learner_class(spec.task)(job)

        def save(target: Path) -> None:
            job.pretrained.save(
                learner.network, draft := workspace.scratch / "model", job.objective.info
            )
            shutil.rmtree(target, ignore_errors=True)
            move_into_place(draft, target)

        def keep_snapshot(step: int) -> None:
            if every and step % every == 0:
                save(folder / SNAPSHOTS / str(step))

        recipe = choose_recipe(
            spec, learner.size, job.pretrained.config.hidden_size, bool(context.limit)
        )
        log.info("train: %s, on %s in %s", recipe, device, "bf16" if bf16 else "fp32")
        trainer = Trainer(learner, recipe, device, bf16, keep_snapshot)
        state = trainer.fit(Checkpoint(folder / "checkpoint.pt"))
        save(folder / "model")
        with workspace.commit() as manifest:
            manifest.weights = Weights(
                fingerprint=address,
                settings=addresses.training_settings(context, training_set),
                task=spec.task,
                pairs=spec.pairs,
                training_set=training_set,
                folder=f"training/{address}/model",
                history=state.history,
                reason=reason or "",
                finished_at=datetime.now(UTC),
                chosen=_settings(spec) | {"recipe": asdict(recipe) | {"bf16": bf16}},
            )
            retraining.settle(context, manifest)
    for abandoned in set(folder.parent.iterdir()) - {folder}:
        shutil.rmtree(abandoned, ignore_errors=True)
    best = state.history[state.best]["step"]
    kept = f"step {best:,}" if best else "the encoder as it was"
    summary = f"{state.step:,} steps on {learner.size:,} rows; kept {kept}"
    computed = vectors.computed if spec.train.method == "probe" else None
    return Outcome(summary, rows_in=learner.size, rows_computed=computed)


def _settings(spec: Spec) -> dict[str, Any]:
    keys = {"text", "label", "tokenizer", "prepare", "train"}
    return spec.modelling | spec.model_dump(include=keys, by_alias=True, exclude_none=True)


def _job(
    context: Context, workspace: Workspace, training_set: TrainingSet, vectors: VectorCache
) -> Job:
    spec, words = context.spec, training_set.words_folder
    assert spec.train
    pretrained = open_base(context, context.store.folder / words if words else None)
    tokenizer = pretrained.tokenizer(pretrained.tokenization(spec, training_set.max_length))
    info = ModelInfo(task=spec.task, labels=training_set.labels, tokenization=tokenizer.rules)
    define_examples(context, workspace, training_set.examples)
    tokens = Tokens(context, workspace, training_set.features, tokenizer)
    job = Job(
        spec,
        spec.train,
        pretrained,
        objective_class(spec.task)(info, tokenizer),
        tokens.examples("train"),
        tokens.examples("validation"),
    )
    is_frozen = spec.train.method == "probe" and spec.model.name
    return replace(job, remembering=vectors.around) if is_frozen else job
