"""File digests, remembered for as long as a file shows no sign of change."""

import json
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from textmill.files import replacing
from textmill.fingerprint import file_digest, fingerprint

# A write within one tick of the file system's clock may leave the times as they were.
_CLOCK_TICK_NS = 2_000_000_000

_REMOTE = "\0remote "

T = TypeVar("T")


def signature(path: Path) -> list[int]:
    """Programs can set the modification time back, but not the change time."""
    status = path.stat()
    return [status.st_size, status.st_mtime_ns, status.st_ino, status.st_ctime_ns]


class Digests:
    def __init__(self, path: Path) -> None:
        self._path, self._changed = path, False
        self._known: dict[str, tuple[object, Any]] = {}
        self._asked: set[str] = set()
        with suppress(FileNotFoundError, TypeError, ValueError):
            check, known = json.loads(path.read_bytes())
            self._known = known if check == fingerprint(known) else {}

    def of(self, path: Path) -> str:
        now, current = time.time_ns(), signature(path)
        known, digest = self._known.get(str(path), (None, ""))
        if known != current:
            digest = file_digest(path, size=current[0])
            if now - current[-1] > _CLOCK_TICK_NS:
                self._known[str(path)], self._changed = (current, digest), True
        return str(digest)

    def of_members(self, archive: Path, key: list[str], scan: Callable[[], list[T]]) -> list[T]:
        """What `scan` finds in an archive, which is read again only when `key` changes."""
        digest, *selection = key
        name = f"{archive}\0{selection}"
        self._asked.add(name)
        if self._known.get(name, (None,))[0] != digest:
            self._known[name], self._changed = (digest, scan()), True
        found: list[T] = self._known[name][1]
        return found

    def of_remote(self, name: str, version: str) -> tuple[str, int] | None:
        """The digest and size that this version had when it was downloaded."""
        known, found = self._known.get(_REMOTE + name, (None, ()))
        return (found[0], found[1]) if known == version else None

    def note_remote(self, name: str, version: str, digest: str, size: int) -> None:
        self._known[_REMOTE + name], self._changed = (version, [digest, size]), True

    def save(self) -> None:
        if self._changed:
            kept = {
                name: self._known[name]
                for name in self._known
                if name in self._asked
                or name.startswith(_REMOTE)
                or Path(name.split("\0")[0]).exists()
            }
            with replacing(self._path) as draft:
                draft.write_text(json.dumps([fingerprint(kept), kept]))
            self._changed = False
