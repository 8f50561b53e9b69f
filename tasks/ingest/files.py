"""Lists a source's files: on the disk or the hub, loose or inside archives."""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path, PurePosixPath

from textmill.errors import UserError
from textmill.fingerprint import fingerprint
from textmill.tasks.context import Context
from textmill.tasks.digests import signature
from textmill.tasks.ingest import archives, hub

# Hidden files, Office's lock files, and markers such as Spark's _SUCCESS.
_NOT_DATA = (".", "~$", "_SUCCESS", "__MACOSX")
# A database's latest rows may be in its log only.
_DATABASE_LOGS = ("-wal", ".wal")
_DATABASE_EXTRAS = (*_DATABASE_LOGS, "-shm", "-journal")


@dataclass(frozen=True)
class File:
    name: str
    """As the source's `_file` column shows it."""
    digest: str
    size: int
    path: Path
    """Of the file itself, or of its archive. A remote one is there once it is fetched."""
    signature: list[int] | None = None
    """Of a loose local file, from before it was hashed."""
    url: str | None = None
    member: str | None = None


def _digest(context: Context, path: Path) -> str:
    logs = map(Path, filter(_has_bytes, (f"{path}{suffix}" for suffix in _DATABASE_LOGS)))
    digests = [context.digests.of(each) for each in (path, *logs)]
    return fingerprint(digests) if len(digests) > 1 else digests[0]


def _has_bytes(path: str) -> bool:
    return os.path.isfile(path) and Path(path).stat().st_size > 0  # noqa: PTH113 (a name may be too long)


def list_files(context: Context, source: str, pattern: str) -> list[File]:
    outer, inner = _split_at_archive(context.file.folder, pattern)
    encoding, files = context.spec.sources[source].encoding, []
    try:
        for file in (
            _remote(context, outer) if hub.is_url(outer) else _local(context, source, outer)
        ):
            is_archive = archives.is_archive(file.name)
            files += _members(context, file, inner, encoding) if is_archive else [file]
    except OSError as error:
        raise UserError(f"Cannot read {error.filename} of {source!r}: {error.strerror}.") from None
    return sorted(files, key=lambda file: file.name)


def still_exists(context: Context, name: str) -> bool:
    """Whether the file of this name, or its archive, could be read again."""
    outer = _split_at_archive(context.file.folder, name)[0]
    return hub.is_url(name) or (context.file.folder / outer).exists()


def _split_at_archive(root: Path, pattern: str) -> tuple[str, str]:
    for slash in re.finditer("/", pattern):
        outer = pattern[: slash.start()]
        if archives.is_archive(outer) and not (root / outer).is_dir():
            return outer, pattern[slash.end() :]
    return pattern, ""


def _local(context: Context, source: str, pattern: str) -> Iterator[File]:
    root = context.file.folder
    if (root / pattern).is_file():
        names = [pattern]
    else:
        wanted = f"{glob.escape(pattern)}/**" if (root / pattern).is_dir() else pattern
        # In a folder named `data [old]`, the brackets are no glob.
        literal = (
            each.start()
            for each in re.finditer("/", pattern)
            if (root / pattern[: each.start()]).is_dir()
        )
        if (end := max(literal, default=0)) and not (root / pattern).is_dir():
            wanted = glob.escape(pattern[:end]) + pattern[end:]
        names = _data_files(context, glob.glob(wanted, root_dir=root, recursive=True))  # noqa: PTH207
    may_have_logs = context.spec.sources[source].format in (None, "duckdb", "sqlite")
    for name in set(map(os.path.normpath, names)):
        before = signature(path := root / name)
        digest = _digest(context, path) if may_have_logs else context.digests.of(path)
        yield File(_printable(name), digest, before[0], path, before)


def _data_files(context: Context, names: list[str]) -> list[str]:
    """A folder may have a file for each document, so each folder is resolved and read once."""
    root, warehouse = context.file.folder, context.file.warehouse

    @cache
    def files_in(folder: str) -> set[str]:
        if (root / folder).resolve().is_relative_to(warehouse):
            return set()
        with os.scandir(root / folder) as entries:
            return {
                entry.name
                for entry in entries
                if entry.is_file()
                and not entry.name.startswith(_NOT_DATA)
                and not entry.name.endswith(_DATABASE_EXTRAS)
                and not (entry.is_symlink() and Path(entry).resolve().is_relative_to(warehouse))
                and not (entry.name == context.file.path.name and Path(entry) == context.file.path)
            }

    places = ((name, *os.path.split(name)) for name in names)
    return [name for name, folder, file in places if file in files_in(folder)]


def _remote(context: Context, pattern: str) -> Iterator[File]:
    for url, digest, size in hub.list_files(pattern):
        if not PurePosixPath(url).name.startswith(_NOT_DATA):
            yield File(
                url, digest, size, context.store.folder / "cache/downloads" / digest, url=url
            )


def _members(context: Context, archive: File, pattern: str, encoding: str) -> list[File]:
    from fsspec.utils import glob_translate

    # Brackets may be a glob, or part of a folder's name.
    globs = (pattern or "**", pattern.replace("[", "[[]") or "**")
    matches = re.compile("|".join(map(glob_translate, globs))).fullmatch

    def is_wanted(member: str) -> bool:
        named = matches(member) or f"{member}/".startswith(f"{pattern.rstrip('/')}/")
        return bool(named) and not any(part.startswith(_NOT_DATA) for part in member.split("/"))

    def scan() -> list[tuple[str, str, int]]:
        return archives.digest_members(_fetched(archive), archive.name, encoding, is_wanted)

    members = context.digests.of_members(archive.path, [archive.digest, pattern, encoding], scan)
    for member, *_ in members:
        if archives.is_archive(member):
            raise UserError(
                f"{archive.name} holds {member}, which is packed again. Unpack it once."
            )
    return [
        replace(
            archive,
            name=_printable(f"{archive.name}/{member}".rstrip("/")),
            digest=digest,
            size=size,
            signature=None,
            member=member,
        )
        for member, digest, size in members
    ]


def _fetched(file: File) -> Path:
    if file.url and not file.path.exists():
        hub.download(file.url, file.path)
    return file.path


def unpack(files: list[File], folder: Path, encoding: str) -> dict[str, Path]:
    """A local path for each file, by name. Members are written to `folder` under numbers."""
    paths: dict[str, Path] = {}
    by_archive: dict[tuple[Path, str], dict[str, Path]] = defaultdict(dict)
    for number, file in enumerate(files):
        paths[file.name] = _fetched(file)
        if file.member is not None:
            archive = file.name.removesuffix(_printable(file.member)).rstrip("/")
            paths[file.name] = by_archive[file.path, archive][file.member] = (
                folder / f"member-{number}"
            )
    for (path, name), targets in by_archive.items():
        archives.extract(path, name, encoding, targets)
    return paths


def _printable(name: str) -> str:
    return os.fsencode(name).decode(errors="backslashreplace")
