"""How a source's files differ from what is stored."""

import glob
import os
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import takewhile
from pathlib import Path

from textmill.credentials import POSTGRES, is_url, public
from textmill.errors import TextmillError, UserError
from textmill.fingerprint import fingerprint
from textmill.spec.source import Source
from textmill.tasks.context import Context
from textmill.tasks.ingest.fetching import download_new
from textmill.tasks.ingest.files import File, list_files, still_exists
from textmill.tasks.ingest.roles import kept_as_written, used_in_queries
from textmill.warehouse.manifest import Load, Manifest, StoredSource

_FORMAT_VERSION = 1
_VIEW_OPTIONS = {"types", "decimal", "dates", "key"}
_POLICY_OPTIONS = {"path", "mode", "max_rejects", "max_age"}


@dataclass
class Changes:
    stored_name: str
    stored: StoredSource
    path: str
    reading_settings: str
    view_settings: str
    mode: str | None
    new: list[File] = field(default_factory=list)
    edited: list[tuple[File, Load]] = field(default_factory=list)
    renamed: list[tuple[File, Load]] = field(default_factory=list)
    gone: list[Load] = field(default_factory=list)
    """Whose files are no longer there. Those in `removed` lose their rows."""
    removed: list[Load] = field(default_factory=list)
    settings_changed: bool = False
    last_modified: datetime | None = None
    """Of the newest local file."""

    def __bool__(self) -> bool:
        return bool(
            self.new or self.edited or self.renamed or self.removed or self.settings_changed
        )

    def __str__(self) -> str:
        counts = {
            "new": len(self.new),
            "changed": len(self.edited),
            "renamed": len(self.renamed),
            "removed": len({load.file for load in self.removed}),
        }
        files = [f"{n:,} {what} file{'' if n == 1 else 's'}" for what, n in counts.items() if n]
        return ", ".join(files) or "its settings changed"


def pass_over(context: Context, source: str, needed: set[str], error: TextmillError) -> None:
    """Go on after a source failed, if the command can do without it."""
    if source in needed:
        raise error
    context.warn_once(f"The source {source!r}, which this command does not need, failed: {error}")


def _stored_name(context: Context, name: str, manifest: Manifest) -> str:
    """A source that was renamed in the pipeline file is known by its path, and keeps its rows."""
    if name not in manifest.sources:
        options = context.spec.sources[name]
        path = public(context.file.expand(options.path), options.path)
        for old, stored in manifest.sources.items():
            # Many tables have the address of one server.
            alike = not path.startswith(POSTGRES) or stored.reading_settings == _reading(options)
            if old not in context.spec.sources and (
                (stored.path == path and alike) or old.lower() == name.lower()
            ):
                return old
    return name


def _reading(options: Source) -> str:
    reading = options.model_dump(exclude=_VIEW_OPTIONS | _POLICY_OPTIONS, exclude_defaults=True)
    return fingerprint(_FORMAT_VERSION, reading)


def find_changes(context: Context, name: str, manifest: Manifest, to_read: bool = False) -> Changes:
    """`to_read` is for the stage. Without it, nothing but an archive is downloaded."""
    options, stored_name = context.spec.sources[name], _stored_name(context, name, manifest)
    stored = manifest.sources.get(stored_name) or StoredSource()
    path = context.file.expand(options.path)
    view = options.model_dump(include=_VIEW_OPTIONS, exclude_defaults=True)
    changes = Changes(
        stored_name=stored_name,
        stored=stored,
        path=public(path, options.path),
        reading_settings=_reading(options),
        mode=options.mode,
        view_settings=fingerprint(
            view, kept_as_written(context, name), context.spec.label_names, context.spec.task
        ),
    )
    read_again = changes.reading_settings != stored.reading_settings
    repointed = changes.path != stored.path
    changes.settings_changed = (
        read_again
        or repointed
        or stored_name != name
        or changes.view_settings != stored.view_settings
        or not used_in_queries(context, name).isdisjoint(map(str.casefold, stored.ambiguous))
    )
    if name not in context.listings:
        context.listings[name] = list_files(
            context, name, path, None if read_again else stored.cursor
        )
    files = context.listings[name]
    if options.cursor:
        changes.mode = "append" if files[0].remote and files[0].remote.since else "mirror"
    if to_read:
        # If the stage is tried again, it lists them again.
        del context.listings[name]
        files = download_new(context, name, files, {load.digest for load in stored.loads})
    if options.max_age and (local := {file.path for file in files if not file.remote}):
        newest = max(path.stat().st_mtime for path in local)
        changes.last_modified = datetime.fromtimestamp(newest, UTC)
    place = (
        changes.path
        if is_url(changes.path)
        else context.file.folder / os.path.normpath(changes.path)
    )
    if not files:
        is_missing = isinstance(place, str) or not _folder_is_there(context, place, stored)
        if repointed or (is_missing and changes.mode == "mirror"):
            raise UserError(f"The source {name!r} has no file at {place}.")
        if is_missing:
            context.warn_once(f"Nothing is at {place}, so the source {name!r} stays as it was.")

    gone = changes.gone = _match(files, stored, changes, read_again)
    if changes.mode == "mirror":
        if isinstance(place, Path):
            _require_really_gone(context, name, place, gone)
        changes.removed = [*gone, *(load for load in stored.loads if not load.current)]
    elif changes.mode is None and repointed:
        changes.removed = _left_behind(context, name, gone)
    return changes


def _match(
    files: list[File], stored: StoredSource, changes: Changes, read_again: bool
) -> list[Load]:
    """Sort the files into `changes`, and return the loads whose file is gone."""
    current = {load.file: load for load in stored.loads if load.current}
    present = {file.name: file.digest for file in files}
    displaced = defaultdict(list)
    for load in current.values():
        if present.get(load.file) != load.digest:
            displaced[load.digest].append(load)
    previous: dict[str, Load] = {}
    for file in files:
        if file.name in current and current[file.name].digest == file.digest:
            previous[file.name] = current.pop(file.name)
    for file in files:
        if file.name not in previous and displaced[file.digest]:
            previous[file.name] = current.pop(displaced[file.digest].pop().file)
    for file in files:
        if (old := previous.get(file.name) or current.pop(file.name, None)) is None:
            changes.new.append(file)
        elif read_again or old.digest != file.digest or not old.settled:
            changes.edited.append((file, old))
        elif old.file != file.name:
            changes.renamed.append((file, old))
    return list(current.values())


def _left_behind(context: Context, name: str, gone: list[Load]) -> list[Load]:
    """After `path` changes, the files that it no longer names leave, if that loses nothing."""
    for load in gone:
        if not still_exists(context, load.file):
            raise UserError(
                f"The path of the source {name!r} changed, and the warehouse has the only copy of "
                f"{load.file}. Set `mode: append` on the source to keep its rows, or "
                "`mode: mirror` to drop them."
            )
    return gone


def _is_plain(place: Path) -> bool:
    """Whether the last name of this path is no glob."""
    return not glob.has_magic(place.name) or place.exists()


def _folder_is_there(context: Context, place: Path, stored: StoredSource) -> bool:
    """`place` itself is the folder, or the archive, if stored files were inside it."""
    if any(place in (context.file.folder / load.file).parents for load in stored.loads):
        return place.exists()
    return next(filter(_is_plain, place.parents)).is_dir()


def _require_really_gone(context: Context, name: str, place: Path, gone: list[Load]) -> None:
    """A glob passes over folders that it cannot read, and over links that lead nowhere."""
    *_, top = takewhile(_is_plain, [*reversed(place.parents), place])
    files = [context.file.folder / load.file for load in gone]
    for path in sorted({each for file in files for each in (file, *file.parents)}):
        if not path.is_relative_to(top):
            continue
        try:
            os.scandir(path).close()
        except OSError as error:
            is_absent = isinstance(error, FileNotFoundError) and not path.is_symlink()
            if not is_absent and not isinstance(error, NotADirectoryError):
                raise UserError(
                    f"Cannot read {path} of {name!r}: {error.strerror}. Its rows stay."
                ) from None
