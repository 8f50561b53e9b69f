"""Content addresses for settings and files."""

import hashlib
import json
from pathlib import Path

_HEX_DIGITS = 32


def fingerprint(*values: object) -> str:
    """The address of JSON-like values."""
    encoded = json.dumps(values, sort_keys=True).encode()
    return hashlib.sha256(encoded).hexdigest()[:_HEX_DIGITS]


def file_digest(path: Path, size: int | None = None) -> str:
    """The address of a file's bytes, or of the first `size` of them."""
    digest = hashlib.sha256()
    left = path.stat().st_size if size is None else size
    with path.open("rb") as stream:
        while block := stream.read(min(left, 1 << 20)):
            digest.update(block)
            left -= len(block)
    return digest.hexdigest()[:_HEX_DIGITS]
