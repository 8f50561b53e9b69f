"""Lists a source's files: on the disk or elsewhere, loose or inside archives."""

import glob
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from textmill.credentials import POSTGRES, WEB, is_url
from textmill.errors import UserError
from textmill.files import replacing
from textmill.fingerprint import fingerprint
from textmill.spec.source import Source
from textmill.tasks.context import Context
from textmill.tasks.digests import signature
from textmill.tasks.ingest import archives
from textmill.tasks.ingest.remote import Remote, list_objects
from textmill.tasks.remote.objects import INDEX, ObjectStore
from textmill.warehouse.manifest import Cursor

# Hidden files, Office's lock files, and markers such as Spark's _SUCCESS.
_NOT_DATA = (".", "~$", "_SUCCESS", INDEX, "__MACOSX")
# A database's latest rows may be in its log only.
_DATABASE_LOGS = ("-wal", ".wal")
_DATABASES = (".db", ".ddb", ".duckdb", ".sqlite", ".sqlite3")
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
    remote: Remote | None = None
    """Until it has been downloaded once, `digest` is its version."""
    member: str | None = None

    def fetch(self) -> Path:
        if self.remote and not self.path.exists():
            with replacing(self.path) as draft:
                self.remote.download(draft)
        return self.path


def _digest(context: Context, path: Path) -> str:
    logs = map(Path, filter(_has_bytes, (f"{path}{suffix}" for suffix in _DATABASE_LOGS)))
    digests = [context.digests.of(each) for each in (path, *logs)]
    return fingerprint(digests) if len(digests) > 1 else digests[0]


def _has_bytes(path: str) -> bool:
    return os.path.isfile(path) and Path(path).stat().st_size > 0  # noqa: PTH113 (a name may be too long)


def list_files(context: Context, source: str, pattern: str, since: Cursor | None) -> list[File]:
    """`since` is where a table with a cursor is read from."""
    options = context.spec.sources[source]
    if pattern.startswith(POSTGRES):
        # Imported only now, since it loads Arrow.
        from textmill.tasks.ingest.postgres import list_table

        return [_as_file(context, source, list_table(context, source, pattern, since))]
    if options.query or options.cursor:
        raise UserError(
            f"The source {source!r} has a `query` or a `cursor`, which are for PostgreSQL."
        )
    outer, inner = _split_at_archive(context.file.folder, pattern)
    files = []
    try:
        for file in (_remote if is_url(outer) else _local)(context, source, outer):
            is_archive = archives.is_archive(file.name)
            files += _members(context, file, inner, options) if is_archive else [file]
    except OSError as error:
        raise UserError(f"Cannot read {error.filename} of {source!r}: {error.strerror}.") from None
    return sorted(files, key=lambda file: file.name)


def still_exists(context: Context, name: str) -> bool:
    """Whether the file of this name, or its archive, could be read again."""
    outer = _split_at_archive(context.file.folder, name)[0]
    if not is_url(name):
        return (context.file.folder / outer).exists()
    # A web file's name is not its whole address.
    return not name.startswith(WEB) and ObjectStore(outer, outer).has(outer)


def _split_at_archive(root: Path, pattern: str) -> tuple[str, str]:
    for slash in re.finditer("/", pattern):
        outer = pattern[: slash.start()]
        if archives.is_archive(outer) and not (root / outer).is_dir():
            return outer, pattern[slash.end() :]
    return pattern, ""


def _local(context: Context, source: str, pattern: str) -> Iterator[File]:
    root, options = context.file.folder, context.spec.sources[source]
    if (root / pattern).is_file():
        names = [pattern]
    else:
        names = _data_files(context, options, _matching(root, pattern))
    may_have_logs = options.format in (None, "duckdb", "sqlite")
    for name in set(map(os.path.normpath, names)):
        before = signature(path := root / name)
        digest = _digest(context, path) if may_have_logs else context.digests.of(path)
        yield File(printable(name), digest, before[0], path, before)


def _matching(root: Path, pattern: str) -> list[str]:
    if (root / pattern).is_dir():
        wanted = f"{glob.escape(pattern)}/**"
    else:
        # In a folder named `data [old]`, the brackets are no glob.
        slashes = (each.start() for each in re.finditer("/", pattern))
        end = max((each for each in slashes if (root / pattern[:each]).is_dir()), default=0)
        wanted = glob.escape(pattern[:end]) + pattern[end:]
    return glob.glob(wanted, root_dir=root, recursive=True)  # noqa: PTH207


def _data_files(context: Context, options: Source, names: list[str]) -> list[str]:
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
                and _is_data(entry.name, options)
                and not (entry.is_symlink() and Path(entry).resolve().is_relative_to(warehouse))
                and not (entry.name == context.file.path.name and Path(entry) == context.file.path)
            }

    places = ((name, *os.path.split(name)) for name in names)
    return [name for name, folder, file in places if file in files_in(folder)]


def _remote(context: Context, source: str, pattern: str) -> Iterator[File]:
    # As on a disk, a hidden folder is read only if the path names it.
    named, options = set(pattern.split("/")), context.spec.sources[source]
    for remote in list_objects(context, source, pattern):
        *folders, name = remote.name.split("/")
        if any(each.startswith(".") for each in set(folders) - named) or not _is_data(
            name, options
        ):
            continue
        if name.lower().endswith(_DATABASES) and not pattern.startswith(WEB):
            store = ObjectStore(remote.name, remote.name)
            if any(store.has(remote.name + each, empty=False) for each in _DATABASE_LOGS):
                raise _log_beside(remote.name)
        yield _as_file(context, source, remote)


def _is_data(name: str, options: Source) -> bool:
    return not name.startswith(_NOT_DATA) and not _database_of(name, options)


def _database_of(name: str, options: Source) -> str | None:
    """If this is a log or the like. A document may well be named `wall-street-journal`."""
    if not name.endswith(_DATABASE_EXTRAS):
        return None
    database = name[: max(name.rfind("-"), name.rfind("."))]
    is_database = options.format in ("duckdb", "sqlite") or database.lower().endswith(_DATABASES)
    return database if is_database else None


def _log_beside(name: str) -> UserError:
    return UserError(
        f"{name} has a log beside it, which may hold its latest rows. Close the database, and "
        "copy it again without one."
    )


def _as_file(context: Context, source: str, remote: Remote) -> File:
    known = context.digests.of_remote(f"{source} {remote.name}", remote.version)
    path = context.store.folder / "cache/downloads" / fingerprint(remote.version, str(remote.since))
    return File(remote.name, *(known or (remote.version, remote.size)), path, remote=remote)


def _members(context: Context, archive: File, pattern: str, options: Source) -> list[File]:
    from fsspec.utils import glob_translate

    encoding = options.encoding
    # Brackets may be a glob, or part of a folder's name.
    globs = (pattern or "**", pattern.replace("[", "[[]") or "**")
    matches = re.compile("|".join(map(glob_translate, globs))).fullmatch

    def is_wanted(member: str) -> bool:
        member = _database_of(member, options) or member
        named = matches(member) or f"{member}/".startswith(f"{pattern.rstrip('/')}/")
        return bool(named) and not any(part.startswith(_NOT_DATA) for part in member.split("/"))

    def scan() -> list[tuple[str, str, int]]:
        return archives.digest_members(archive.fetch(), archive.name, encoding, is_wanted)

    members = context.digests.of_members(archive.path, [archive.digest, pattern, encoding], scan)
    for member, _, size in members:
        if size and member.endswith(_DATABASE_LOGS) and (database := _database_of(member, options)):
            raise _log_beside(f"{archive.name}/{database}")
        if archives.is_archive(member):
            raise UserError(
                f"{archive.name} holds {member}, which is packed again. Unpack it once."
            )
    return [
        replace(
            archive,
            name=printable(f"{archive.name}/{member}".rstrip("/")),
            digest=digest,
            size=size,
            signature=None,
            member=member,
        )
        for member, digest, size in members
        if not _database_of(member, options)
    ]


def printable(name: str) -> str:
    return os.fsencode(name).decode(errors="backslashreplace")
