"""One pipeline's folder in the warehouse: its manifest, its locks and its commits."""

import json
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import ValidationError

from textmill.errors import TextmillError, UserError
from textmill.files import move_into_place, replacing
from textmill.progress import log
from textmill.warehouse.catalog import Catalog, Schemas
from textmill.warehouse.manifest import FORMAT_VERSION, Manifest
from textmill.warehouse.views import Views

GRACE_SECONDS = 24 * 3600
"""How long a superseded part stays, for readers that still have the old catalog open."""


class Store:
    def __init__(self, root: Path, name: str) -> None:
        self.root, self.name = root, name
        self.folder = root / "pipelines" / name.lower()
        self.parts = self.folder / "parts"
        self.catalog = Catalog(root)
        self._manifest = self.folder / "manifest.json"

    def read(self) -> Manifest:
        return _read(self._manifest) if self._manifest.exists() else Manifest(name=self.name)

    def schemas(self) -> Schemas:
        """The views of every pipeline in the warehouse."""
        manifests = {
            path: _read(path) for path in sorted(self.root.glob("pipelines/*/manifest.json"))
        }
        return {
            each.name: Views(path.parent, each).all()
            for path, each in manifests.items()
            # Any other folder is someone's copy.
            if path.parent.name == each.name.lower()
        }

    @contextmanager
    def commit(self, staged: Path | None = None) -> Iterator[Manifest]:
        """Yield the latest manifest to change. The parts that it gains are taken from `staged`."""
        with _file_lock(self.root / "commit.lock"):
            manifest = self.read()
            before = manifest.part_names()
            yield manifest
            in_use = manifest.part_names()
            for name in in_use - before:
                if staged and (staged / name).exists():
                    move_into_place(staged / name, self.parts / name)
            expired = self._retire(manifest, in_use)
            with replacing(self._manifest) as draft:
                draft.write_text(manifest.model_dump_json(), "utf-8")
            self._refresh_catalog()
            drafts = [*self.root.glob(".draft-*"), *self.folder.glob(".draft-*")]
            for path in [*(self.parts / name for name in expired), *drafts]:
                path.unlink(missing_ok=True)

    def _retire(self, manifest: Manifest, in_use: set[str]) -> list[str]:
        """Note the parts that nothing refers to, and return those whose grace period is over."""
        now = time.time()
        unused = {path.name for path in self.parts.glob("*.parquet")} - in_use
        manifest.retired = {name: manifest.retired.get(name, now) for name in unused}
        return [name for name, since in manifest.retired.items() if now - since > GRACE_SECONDS]

    def _refresh_catalog(self) -> None:
        if not self.catalog.shows(schemas := self.schemas()):
            self.catalog.write(schemas)

    def repair_catalog(self) -> None:
        """Needed after the warehouse is moved, or after a crash that followed a commit."""
        if (schemas := self.schemas()) and not self.catalog.shows(schemas):
            try:
                with _file_lock(self.root / "commit.lock"):
                    self._refresh_catalog()
            except OSError as error:
                log.warning("Cannot update %s: %s", self.catalog.path, error.strerror)

    @contextmanager
    def lock(self, name: str, wait: bool = True) -> Iterator[bool]:
        """Yield whether the lock is now held, which it always is with `wait`."""
        lock = _file_lock(self.folder / "locks" / f"{name}.lock")
        held = _try(lock)
        if wait and not held:
            log.info("%s: waiting for another run of this pipeline", name)
            held = bool(lock.acquire())
        try:
            yield held
        finally:
            lock.release()

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A folder on the warehouse's disk. Those of killed runs are removed on the way."""
        parent = self.folder / "scratch"
        folder = parent / uuid.uuid4().hex
        own = _file_lock(folder / "in-use.lock")
        with _file_lock(self.folder / "locks" / "scratch.lock"):
            for other in parent.glob("*/"):
                if _try(lock := _file_lock(other / "in-use.lock")):
                    shutil.rmtree(other, ignore_errors=True)
                    lock.release()
            own.acquire()
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)
            own.release()


def _file_lock(path: Path) -> FileLock:
    path.parent.mkdir(parents=True, exist_ok=True)
    return FileLock(path)


def _try(lock: FileLock) -> bool:
    try:
        lock.acquire(blocking=False)
    except (Timeout, FileNotFoundError):
        return False
    return True


def _read(path: Path) -> Manifest:
    try:
        stored = json.loads(path.read_bytes())
        if stored["format_version"] > FORMAT_VERSION:
            raise UserError(f"{path.parent} was written by a newer textmill. Upgrade textmill.")
        return Manifest.model_validate(stored)
    except (json.JSONDecodeError, KeyError, ValidationError) as error:
        raise TextmillError(f"The manifest {path} is damaged. Restore it from a backup.") from error
