"""Sends a training to a machine that cannot see the warehouse, and takes its model back."""

import shutil
import tempfile
from pathlib import Path

from textmill.errors import UserError
from textmill.files import move_into_place
from textmill.tasks import addresses
from textmill.tasks.context import Context
from textmill.tasks.train.job_folder import TRAINED, read_result, write_job
from textmill.tasks.train.prepared import Prepared
from textmill.tasks.train.weights import store_weights
from textmill.warehouse.workspace import Workspace


def require_free(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} is already there. Name a new folder for the job.")


def export_job(context: Context, folder: Path) -> None:
    if (train := context.spec.train) and (train.search or train.learning_curve):
        raise UserError("A job is one training, so it takes no `search` or `learning_curve`.")
    folder.parent.mkdir(parents=True, exist_ok=True)
    with (
        context.store.lock("train"),
        Workspace.open(context.store) as workspace,
        tempfile.TemporaryDirectory(prefix=".draft-", dir=folder.parent) as draft,
    ):
        training_set = context.store.read().training_set
        assert training_set
        prepared = Prepared(context, workspace, training_set)
        address = addresses.weights(context, training_set)
        write_job(prepared.job, prepared.tokens.cache, Path(draft, "job"), address, trial=False)
        with workspace.commit() as manifest:
            manifest.exported_training_set = training_set
        move_into_place(Path(draft, "job"), folder)


def import_job(context: Context, folder: Path) -> None:
    """From the job's folder, or just the one with its results."""
    folder = folder / TRAINED if (folder / TRAINED).is_dir() else folder
    result, store = read_result(folder), context.store
    with store.lock("train"), store.scratch() as scratch:
        manifest = store.read()
        known = {addresses.weights(context, each): each for each in manifest.training_sets[::-1]}
        if result.fingerprint not in known:
            raise UserError(
                f"{folder} is not the job that {context.file.path.name} last exported, or the "
                "training settings have changed since. Export and run a new job."
            )
        weights = manifest.weights
        if (
            weights
            and weights.fingerprint == result.fingerprint
            and context.has_folder(weights.folder)
        ):
            return
        for name in result.digests:
            (copy := scratch / TRAINED / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(folder / name, copy)
        shutil.rmtree(target := store.folder / "training" / result.fingerprint, ignore_errors=True)
        move_into_place(scratch / TRAINED, target)
        store_weights(context, known[result.fingerprint], result.trained, "a job was imported")
