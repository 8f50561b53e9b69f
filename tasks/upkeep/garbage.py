"""Frees the disk that nothing needs any more."""

import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from textmill.errors import UserError
from textmill.progress import log
from textmill.tasks import addresses
from textmill.tasks.context import Context
from textmill.tasks.registry.live import rollback_target
from textmill.warehouse.manifest import Manifest
from textmill.warehouse.store import GRACE_SECONDS


def collect(context: Context, keep_versions: int | None, dry_run: bool) -> dict[str, int]:
    """The bytes that are freed, by kind."""
    if keep_versions is not None and keep_versions < 0:
        raise UserError(f"The number of versions to keep cannot be {keep_versions}.")
    store = context.store
    if not store.exists:
        return {}
    with (
        store.lock("train", wait=False) as no_training,
        store.lock("trial", wait=False) as no_trial,
        store.lock("promote", wait=no_training),
    ):
        manifest, now = store.read(), time.time()
        found = {"scratch": [path for path, used in store.claims("scratch").items() if not used]}
        if no_trial:
            found["trial"] = [store.folder / "trial"]
        if no_training:
            found["checkpoints"] = list(_abandoned_trainings(context, manifest))
            found["caches"] = list(_unused_caches(context, manifest))
            found["models"] = _old_versions(context, manifest, keep_versions)
        else:
            log.info("A training is running, so checkpoints, caches and models stay.")
        found = {
            kind: [each for each in paths if _is_old(each, now)] for kind, paths in found.items()
        }
        expired = [name for name, since in manifest.retired.items() if now - since >= GRACE_SECONDS]
        freed = {kind: sum(map(_size, paths)) for kind, paths in found.items()}
        freed["parts"] = sum(_size(store.parts / name) for name in expired)
        if not dry_run:
            with store.commit() as latest:
                for version in latest.versions:
                    if store.folder / version.folder in found.get("models", ()):
                        version.outputs, version.unchecked, version.references = [], [], []
            with store.scratch() as bin_:
                # Moved first, so that a kill leaves no half of a model or a cache in use.
                for number, path in enumerate(each for paths in found.values() for each in paths):
                    with suppress(FileNotFoundError):
                        path.rename(bin_ / str(number))
    return freed


def _abandoned_trainings(context: Context, manifest: Manifest) -> Iterator[Path]:
    wanted = {manifest.weights.fingerprint} if manifest.weights else set()
    if context.spec.train and manifest.training_set:
        wanted.add(addresses.weights(context, manifest.training_set))
    return (path for path in context.store.folder.glob("training/*") if path.name not in wanted)


def _unused_caches(context: Context, manifest: Manifest) -> Iterator[Path]:
    used, cache = {each.features for each in manifest.training_sets}, context.store.folder / "cache"
    yield from (path for path in cache.glob("features/*") if path.name not in used)
    vectors = sorted(cache.glob("vectors/*"), key=_last_change, reverse=True)
    # The next training may use the latest.
    yield from vectors[1:] if context.spec.train else vectors


def _old_versions(context: Context, manifest: Manifest, keep: int | None) -> list[Path]:
    if keep is None:
        return []
    used = {
        manifest.live,
        manifest.judged,
        rollback_target(context, manifest),
        len(manifest.versions),
    }
    used |= manifest.published.versions if manifest.published else set()
    return [
        context.store.folder / version.folder
        for version in manifest.versions[::-1][keep:]
        if version.version not in used
        and version.folder != (manifest.weights and manifest.weights.folder)
    ]


def _last_change(path: Path) -> float:
    return max(each.lstat().st_mtime for each in (path, *path.rglob("*")))


def _is_old(path: Path, now: float) -> bool:
    return path.exists() and now - _last_change(path) >= GRACE_SECONDS


def _size(path: Path) -> int:
    return sum(each.lstat().st_size for each in (path, *path.rglob("*")) if each.is_file())
