"""Writes that are whole or absent after a crash or a power cut."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def sync(path: Path) -> None:
    """Flush a file, or a folder's entries, to the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def move_into_place(draft: Path, target: Path) -> None:
    """Rename a finished file or folder, durably."""
    for path in [*draft.rglob("*"), draft]:
        sync(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    draft.replace(target)
    sync(target.parent)


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a path to write to, which replaces `target` if the block ends well."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".draft-{uuid.uuid4().hex}")
    try:
        yield draft
        move_into_place(draft, target)
    finally:
        draft.unlink(missing_ok=True)
