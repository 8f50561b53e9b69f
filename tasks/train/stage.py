"""The train stage: fit a model to the prepared training set, and store its weights."""

import shutil

from textmill.files import move_into_place
from textmill.models.objectives import learning_for, objective_for
from textmill.models.pretrained import Pretrained
from textmill.progress import log
from textmill.tasks import addresses
from textmill.tasks.context import Context, Outcome
from textmill.tasks.features.cache import FeatureCache
from textmill.tasks.features.labels import targets_of
from textmill.tasks.features.stage import fill_cache
from textmill.tasks.train.checkpoint import Checkpoint
from textmill.tasks.train.fit import Examples, Trainer, has_bf16, pick_device
from textmill.tasks.train.recipe import choose_recipe
from textmill.warehouse.manifest import Weights
from textmill.warehouse.queries import literal
from textmill.warehouse.workspace import Workspace


def run(context: Context) -> Outcome:
    spec, training_set = context.spec, context.store.read().training_set
    assert spec.train and training_set
    device, labels = pick_device(spec.train.device), training_set.labels
    address = addresses.weights(context, training_set)
    folder = context.store.folder / "training" / address
    pretrained = Pretrained(context.fetch_base()[1], spec.model, context.pairs)
    with Workspace.open(context.store) as workspace:
        workspace.define("_examples", f"from {workspace.scan(training_set.examples)}")
        tokenizer = pretrained.tokenizer(training_set.max_length)
        cache, _ = fill_cache(context, workspace, training_set.features, tokenizer)
        train, validation = (
            _examples(workspace, cache, labels, s) for s in ("train", "validation")
        )

        network, rows = pretrained.with_new_head(len(labels)), len(train.targets)
        recipe, bf16 = choose_recipe(spec.train, rows, network.head.in_features), has_bf16(device)
        log.info("train: %s, on %s in %s", recipe, device, "bf16" if bf16 else "fp32")
        objective, learning = objective_for(spec.task, labels), learning_for(spec.task)
        trainer = Trainer(network, objective, learning, recipe, train, validation, device, bf16)
        state = trainer.fit(Checkpoint(folder / "checkpoint.pt"))

        draft = workspace.scratch / "model"
        pretrained.save(network, draft, spec.task, labels, training_set.max_length)
        shutil.rmtree(folder / "model", ignore_errors=True)
        move_into_place(draft, folder / "model")
        with workspace.commit() as manifest:
            manifest.weights = Weights(
                fingerprint=address,
                settings=addresses.training_settings(context, training_set),
                training_set=training_set,
                folder=f"training/{address}/model",
                history=state.history,
                best_epoch=state.best_epoch,
            )
    for abandoned in set(folder.parent.iterdir()) - {folder}:
        shutil.rmtree(abandoned, ignore_errors=True)
    kept = f"epoch {state.best_epoch}" if state.best_epoch else "the probe on the frozen encoder"
    return Outcome(f"{state.step:,} steps on {rows:,} rows; kept {kept}", rows_in=rows)


def _examples(workspace: Workspace, cache: FeatureCache, labels: list[str], split: str) -> Examples:
    rows = workspace.table(
        f"select text_hash::varchar as text_hash, label from _examples "
        f"where split = {literal(split)}"
    )
    return Examples(cache.lookup(rows["text_hash"]), targets_of(rows["label"], labels))
