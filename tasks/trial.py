"""Opens a command's context: the real one, or a trial on a few rows in a warehouse of its own."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from textmill.errors import UserError
from textmill.spec.load import PipelineFile
from textmill.tasks import addresses
from textmill.tasks.context import Context
from textmill.tasks.planner import Goal
from textmill.tasks.upgrade import make_current
from textmill.warehouse.store import Store


def trial_store(real: Store) -> Store:
    return Store(real.folder / "trial", real.name)


@contextmanager
def open_context(file: PipelineFile, goal: Goal, limit: int | None = None) -> Iterator[Context]:
    real = Context(file)
    make_current(real)
    if limit is None:
        yield real
        real.digests.save()
        return
    if limit < 1:
        raise UserError(f"The limit has to be 1 or more, not {limit}.")
    store, manifest = trial_store(real.store), real.store.read()
    with real.store.lock("trial"):
        shutil.rmtree(store.root, ignore_errors=True)
        with store.commit() as trial:
            trial.hub_commits = manifest.hub_commits
            if goal == "score" and manifest.live and (file.spec.train or _is_live(real)):
                # A trial of scoring borrows the live model, without its outputs.
                live = manifest.version(manifest.live)
                held_out = live.reports.get("held_out", [])
                empty: dict[str, object] = {"reports": {"held_out": held_out}}
                empty |= {name: [] for name in ("outputs", "unchecked", "known", "references")}
                trial.versions, trial.live = [live.model_copy(update=empty)], live.version
                for name in (live.folder, *(f"parts/{part.name}" for part in held_out)):
                    (store.folder / name).parent.mkdir(parents=True, exist_ok=True)
                    (store.folder / name).symlink_to(real.store.folder / name)
        yield Context(file, store, limit)


def _is_live(context: Context) -> bool:
    """Whether the live version is the one that the pipeline file describes."""
    manifest = context.store.read()
    wanted = addresses.wanted_version(context, manifest)
    return wanted is not None and wanted.version == manifest.live
