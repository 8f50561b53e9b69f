"""Brings listed files to where they can be read: downloads them, and unpacks archives."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import accumulate
from pathlib import Path

from textmill.fingerprint import file_digest, fingerprint
from textmill.progress import track
from textmill.tasks.context import Context
from textmill.tasks.ingest import archives
from textmill.tasks.ingest.files import File, printable

_DOWNLOADS_AT_ONCE = 8
_BYTES_FOR_A_TRIAL = 100e6


def download_new(context: Context, source: str, files: list[File], stored: set[str]) -> list[File]:
    """With the digests of their content, so that a copy or a rename shows as it does on a disk."""
    new = [
        each for each in files if each.remote and each.member is None and each.digest not in stored
    ]
    if context.limit and new:
        new.sort(key=lambda file: fingerprint(file.name))
        starts = accumulate((file.size for file in new), initial=0)
        new = [file for file, start in zip(new, starts, strict=False) if start < _BYTES_FOR_A_TRIAL]
        files = [each for each in files if each.member is not None] + new
    if not new:
        return files
    found, threads = {}, ThreadPoolExecutor(_DOWNLOADS_AT_ONCE, "textmill-download")
    try:
        with track(f"download {source}", len(new), "files") as advance:
            for file, path in zip(new, threads.map(File.fetch, new), strict=True):
                assert file.remote
                digest, size = file_digest(path), path.stat().st_size
                context.digests.note_remote(
                    f"{source} {file.name}", file.remote.version, digest, size
                )
                found[file.name] = replace(file, digest=digest, size=size)
                advance(1)
    finally:
        threads.shutdown(cancel_futures=True)
    return [found.get(file.name, file) for file in files]


def unpack(files: list[File], folder: Path, encoding: str) -> dict[str, Path]:
    """A local path for each file, by name. Members are written to `folder` under numbers."""
    paths: dict[str, Path] = {}
    by_archive: dict[tuple[Path, str], dict[str, Path]] = defaultdict(dict)
    for number, file in enumerate(files):
        paths[file.name] = file.fetch()
        if file.member is not None:
            archive = file.name.removesuffix(printable(file.member)).rstrip("/")
            paths[file.name] = folder / f"member-{number}"
            by_archive[file.path, archive][file.member] = paths[file.name]
    for (path, name), targets in by_archive.items():
        archives.extract(path, name, encoding, targets)
    return paths
