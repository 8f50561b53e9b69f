"""One pipeline's folder in the warehouse: its manifest, its locks and its commits."""

import errno
import json
import shutil
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from textmill.errors import TextmillError, UserError
from textmill.files import move_into_place, replacing
from textmill.progress import log
from textmill.warehouse.catalog import Catalog, Schemas
from textmill.warehouse.locks import IN_USE, file_lock, is_claimed, is_held, try_lock
from textmill.warehouse.manifest import FORMAT_VERSION, Manifest, Part
from textmill.warehouse.queries import read_parquet
from textmill.warehouse.sharing import no_locks, require_shared_locks
from textmill.warehouse.views import Views

GRACE_SECONDS = 24 * 3600
"""How long a superseded part stays, for readers that still have the old catalog open."""


class Store:
    def __init__(self, root: Path, name: str) -> None:
        self.root, self.name = root, name
        self.folder = root / "pipelines" / name.lower()
        self.parts = self.folder / "parts"
        self.catalog, self.report = Catalog(root), self.folder / "report.html"
        self._manifest = self.folder / "manifest.json"

    @property
    def exists(self) -> bool:
        return self._manifest.exists()

    def read(self) -> Manifest:
        return _read(self._manifest) if self.exists else Manifest(name=self.name)

    def scan(self, parts: Iterable[Part]) -> str:
        """SQL that reads committed parts."""
        return read_parquet(self.parts / part.name for part in parts)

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
    def commit(
        self, staged: Path | None = None, grace: float = GRACE_SECONDS
    ) -> Iterator[Manifest]:
        """Yield the latest manifest to change. The parts that it gains are taken from `staged`."""
        with file_lock(self.root / "commit.lock"):
            manifest = self.read()
            before = manifest.part_names()
            yield manifest
            in_use = manifest.part_names()
            for name in in_use - before:
                if staged and (staged / name).exists():
                    move_into_place(staged / name, self.parts / name)
            expired = self._retire(manifest, in_use, grace)
            with replacing(self._manifest) as draft:
                draft.write_text(manifest.model_dump_json(), "utf-8")
            self._refresh_catalog()
            for name in expired:
                (self.parts / name).unlink(missing_ok=True)
            self._remove_drafts(grace)

    def _remove_drafts(self, grace: float) -> None:
        """Those that kills left. A report is written outside of commits, so a new one may live."""
        for path in self.root.glob(".draft-*"):
            path.unlink(missing_ok=True)
        for path in self.folder.glob(".draft-*"):
            with suppress(FileNotFoundError):
                if not grace or time.time() - path.stat().st_mtime >= grace:
                    path.unlink()

    def _retire(self, manifest: Manifest, in_use: set[str], grace: float) -> list[str]:
        """Note the parts that nothing refers to, and return those whose grace period is over."""
        now = time.time()
        unused = {path.name for path in self.parts.glob("*.parquet")} - in_use
        manifest.retired = {name: manifest.retired.get(name, now) for name in unused}
        return [name for name, since in manifest.retired.items() if now - since >= grace]

    def _refresh_catalog(self) -> None:
        if not self.catalog.shows(schemas := self.schemas()):
            self.catalog.write(schemas)

    def repair_catalog(self) -> None:
        """Needed after the warehouse is moved, or after a crash that followed a commit."""
        if (schemas := self.schemas()) and not self.catalog.shows(schemas):
            try:
                with file_lock(self.root / "commit.lock"):
                    self._refresh_catalog()
            except OSError as error:
                log.warning("Cannot update %s: %s", self.catalog.path, error.strerror)

    @contextmanager
    def lock(self, name: str, wait: bool = True) -> Iterator[bool]:
        """Yield whether the lock is now held, which it always is with `wait`."""
        lock = file_lock(self.folder / "locks" / f"{name}.lock")
        held = try_lock(lock)
        if wait and not held:
            log.info("%s: waiting for another run of this pipeline", name)
            held = bool(lock.acquire())
        try:
            yield held
        finally:
            lock.release()

    def require_working_locks(self) -> None:
        require_shared_locks(self.root)
        try:
            with self._claims_lock() as lock:
                if not is_held(Path(lock.lock_file)):
                    raise no_locks(self.root, "a lock that is held can be taken again")
        except OSError as error:
            if error.errno in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP):
                raise no_locks(self.root, str(error.strerror)) from None
            raise

    def is_locked(self, name: str) -> bool:
        return is_held(self.folder / "locks" / f"{name}.lock")

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A folder on the warehouse's disk. Those of killed runs are removed on the way."""
        with self.claim("scratch", uuid.uuid4().hex) as folder:
            for other, in_use in self.claims("scratch").items():
                if not in_use:
                    shutil.rmtree(other, ignore_errors=True)
            yield folder

    @contextmanager
    def claim(self, kind: str, name: str) -> Iterator[Path]:
        """A folder for the length of the block. One that outlives its lock shows a kill."""
        folder = self.folder / kind / name
        with self._claims_lock():
            own = file_lock(folder / IN_USE)
            own.acquire()
        try:
            yield folder
        finally:
            with self._claims_lock():
                shutil.rmtree(folder, ignore_errors=True)
                own.release()

    def claims(self, kind: str) -> dict[Path, bool]:
        """Each claimed folder, and whether its process still lives."""
        if not any((self.folder / kind).glob("*/")):
            return {}
        with self._claims_lock():
            return {each: is_claimed(each) for each in (self.folder / kind).glob("*/")}

    def _claims_lock(self) -> FileLock:
        return file_lock(self.folder / "locks" / "claims.lock")


def _read(path: Path) -> Manifest:
    try:
        stored = json.loads(path.read_bytes())
        if stored["format_version"] > FORMAT_VERSION:
            raise UserError(f"{path.parent} was written by a newer textmill. Upgrade textmill.")
        return Manifest.model_validate(stored)
    except (ValueError, KeyError, TypeError) as error:
        raise TextmillError(f"The manifest {path} is damaged. Restore it from a backup.") from error
