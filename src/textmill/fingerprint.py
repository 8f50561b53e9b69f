"""Content addresses for settings and files."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path

_HEX_DIGITS = 32
_BLOCK = 1 << 20


def fingerprint(*values: object) -> str:
    """The address of JSON-like values."""
    encoded = json.dumps(values, sort_keys=True).encode()
    return hashlib.sha256(encoded).hexdigest()[:_HEX_DIGITS]


def digest(blocks: Iterable[bytes]) -> tuple[str, int]:
    """The address of some bytes, and their number."""
    running, size = hashlib.sha256(), 0
    for block in blocks:
        running.update(block)
        size += len(block)
    return running.hexdigest()[:_HEX_DIGITS], size


def file_digest(path: Path, size: int | None = None) -> str:
    """The address of a file's bytes, or of the first `size` of them."""
    end = path.stat().st_size if size is None else size
    with path.open("rb") as stream:
        return digest(stream.read(min(_BLOCK, end - start)) for start in range(0, end, _BLOCK))[0]
