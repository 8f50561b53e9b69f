"""Commits a finished training."""

import shutil
from datetime import UTC, datetime

import pyarrow as pa

from textmill.tasks import addresses, retraining
from textmill.tasks.context import Context
from textmill.tasks.train.outcome import MODEL, Trained
from textmill.warehouse.manifest import TrainingSet, Weights
from textmill.warehouse.workspace import Workspace


def store_weights(
    context: Context,
    prepared: TrainingSet,
    trained: Trained,
    reason: str,
    used: TrainingSet | None = None,
    doubts: pa.Table | None = None,
) -> None:
    """The model is in the folder for `prepared`. A search may have `used` another base model."""
    spec, address = context.spec, addresses.weights(context, prepared)
    keys = {"text", "label", "tokenizer", "prepare", "train"}
    settings = spec.model_dump(mode="json", include=keys, by_alias=True, exclude_none=True)
    with Workspace.open(context.store) as workspace:
        parts = []
        if doubts:
            workspace.connection.register("_doubts", doubts)
            rows = "select distinct on (text_hash, label) * replace (text_hash::uuid as text_hash)"
            parts = [workspace.write(f"{rows} from _doubts")]
        with workspace.commit() as manifest:
            manifest.weights = Weights(
                fingerprint=address,
                settings=addresses.training_settings(context, prepared),
                task=spec.task,
                pairs=spec.pairs,
                training_set=used or prepared,
                folder=f"training/{address}/{MODEL}",
                history=trained.history,
                tables=trained.tables,
                doubts=parts,
                reason=reason,
                finished_at=datetime.now(UTC),
                chosen=spec.modelling | settings | {"recipe": trained.recipe},
            )
            if manifest.training_set and manifest.training_set.fingerprint == prepared.fingerprint:
                retraining.settle(context, manifest)
    for abandoned in (context.store.folder / "training").iterdir():
        if abandoned.name != address:
            shutil.rmtree(abandoned, ignore_errors=True)
