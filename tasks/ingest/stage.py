"""The ingest stage: bring each source's parts in line with its files, in one commit each."""

import math
import shutil
from collections import defaultdict
from datetime import UTC, datetime
from functools import partial
from pathlib import PurePosixPath

from textmill.errors import PassingError, UserError
from textmill.fingerprint import fingerprint
from textmill.tasks.context import Context, Outcome
from textmill.tasks.ingest.changes import Changes, find_changes, pass_over
from textmill.tasks.ingest.columns import Typing, describe, find_column
from textmill.tasks.ingest.files import File
from textmill.tasks.ingest.loading import Loaded, Loader
from textmill.tasks.ingest.replacement import Replacement, starts_with
from textmill.tasks.ingest.roles import kept_as_written
from textmill.tasks.ingest.sampling import keep_sample
from textmill.tasks.ingest.tombstones import drop_forgotten
from textmill.tasks.runs import record_failure
from textmill.warehouse.compaction import Compactor
from textmill.warehouse.manifest import Load, SourcePart, StoredSource
from textmill.warehouse.views import source_view
from textmill.warehouse.workspace import Workspace


def run(context: Context, needed: set[str]) -> Outcome:
    summaries, records = [], 0
    for name in context.spec.sources:
        try:
            if changes := find_changes(context, name, context.store.read(), to_read=True):
                source, loaded = _ingest(context, name, changes)
                records += sum(
                    load.rows + load.rejected + load.forgotten for load in loaded.loads.values()
                )
                summaries.append(f"{name}: {_summary(source)}")
        except (UserError, PassingError) as error:
            pass_over(context, name, needed, error)
            record_failure(context, "ingest", datetime.now(UTC), error)
    shutil.rmtree(context.store.folder / "cache" / "downloads", ignore_errors=True)
    return Outcome("; ".join(summaries) or "nothing stored", rows_in=records)


def _ingest(context: Context, name: str, changes: Changes) -> tuple[StoredSource, Loaded]:
    options = context.spec.sources[name].model_copy(update={"mode": changes.mode})
    stored, files = changes.stored, _in_order(changes, context.limit)
    source = stored.model_copy(deep=True)
    with Workspace.open(context.store) as workspace:
        loaded = Loader(context, workspace, name, stored).load(files)
        _refuse_side_files(name, changes.path, loaded)
        drop_forgotten(context, workspace, changes, loaded)
        if files:
            remote = files[0].remote
            source.cursor = remote.cursor if remote else None
            source.numbers = remote.numbers if remote else []
        if {load.digest for load in loaded.loads.values()} - {load.digest for load in stored.loads}:
            source.changed_at = context.started_at
        source.loads += loaded.loads.values()
        source.next_load += len(loaded.loads)
        source.parts += loaded.parts
        source.rejects += loaded.rejects

        replacement = Replacement(workspace, name, options, source)
        for path, old in _predecessors(changes, loaded, options.format != "documents").items():
            replacement.replace(loaded.paths[path], old, loaded.loads[path])
        for file, old in changes.renamed:
            replacement.rename(old, file.name)
        for old in changes.removed:
            replacement.remove(old)
        replacement.apply()

        names = _column_names(source, loaded)
        _require_vital_columns(context, name, names, loaded)
        if names:
            source.key = [find_column(names, each, f"sources.{name}.key") for each in options.key]
            typing = Typing(context, workspace, name, source)
            source.columns = typing.choose(names, stored.columns)
            source.ambiguous = typing.ambiguous
        if context.limit:
            source.parts = keep_sample(workspace, source.parts, context.limit, source.key)
        source.parts = _compact(workspace, source.parts)
        source.rejects = _compact(workspace, source.rejects)
        source.overridden = count_overridden(workspace, source)
        source.path, source.view_settings = changes.path, changes.view_settings
        source.reading_settings = changes.reading_settings
        with workspace.commit() as manifest:
            manifest.sources.pop(changes.stored_name, None)
            manifest.sources[name] = source
    return source, loaded


def _compact(workspace: Workspace, parts: list[SourcePart]) -> list[SourcePart]:
    alike: dict[object, list[SourcePart]] = defaultdict(list)
    for part in parts:
        alike[part.typed, tuple(part.types.items())].append(part)
    compactor = Compactor(workspace)
    return [
        part
        for group in alike.values()
        for part in compactor.compact_as(group, partial(describe, workspace, typed=group[0].typed))
    ]


def _in_order(changes: Changes, limit: int | None) -> list[File]:
    """By path. Files that are only read again for a new setting come first, as they did before."""
    again = {file.name: old.number for file, old in changes.edited if file.digest == old.digest}
    files = [*changes.new, *(file for file, _ in changes.edited)]
    if limit:
        return sorted(files, key=lambda file: fingerprint(file.name))
    return sorted(files, key=lambda file: (again.get(file.name, math.inf), file.name))


def _predecessors(changes: Changes, loaded: Loaded, may_grow: bool) -> dict[str, Load]:
    """The stored load that each file follows. An upload or a log may grow and then be renamed."""
    found = {file.name: old for file, old in changes.edited}
    vacated = [old for old in (*changes.gone, *found.values()) if old not in changes.removed]
    if not may_grow or not vacated:
        return found
    for file in changes.new:
        path, new = loaded.paths[file.name], loaded.loads[file.name]
        for old in vacated:
            if old.rows > 1 and old.head in (None, new.head) and starts_with(path, new, old):
                found = {name: each for name, each in found.items() if each != old}
                found[file.name] = old
                vacated.remove(old)
                break
    return found


def _column_names(source: StoredSource, loaded: Loaded) -> list[str]:
    """In the order in which they first came. One that no stored record has is dropped."""
    read = [column for columns in loaded.columns.values() for column in columns]
    in_parts = {column for part in source.parts for column in part.types}
    names = list(dict.fromkeys([*source.columns, *read]))
    return [name for name in names if name in in_parts] or list(dict.fromkeys(read)) or names


def _refuse_side_files(source: str, path: str, loaded: Loaded) -> None:
    """A folder often has a list of labels or a README beside its data."""
    kinds = {PurePosixPath(file).suffix.lower(): file for file in loaded.columns}
    shapes = {frozenset(loaded.columns[file]) for file in kinds.values() if loaded.loads[file].rows}
    if len(shapes) > 1 and "*" not in path:
        raise UserError(
            f"The source {source!r} has files that are unlike: {', '.join(kinds.values())}. "
            "Name the data with a glob such as *.csv, or end the path with /** to read them all."
        )


def _require_vital_columns(context: Context, source: str, names: list[str], loaded: Loaded) -> None:
    """A file that lacks the text or the key would otherwise give rows that are silently empty."""
    vital = {column.casefold() for column in kept_as_written(context, source)}
    for file, columns in loaded.columns.items():
        missing = [name for name in names if name.casefold() in vital and name not in columns]
        if missing and loaded.loads[file].rows:
            raise UserError(
                f"{file} has no column {missing[0]!r}, which other files of the source {source!r} "
                f"have. It has {', '.join(map(repr, columns))}. Nothing was stored."
            )


def count_overridden(workspace: Workspace, source: StoredSource) -> int:
    if not source.key:
        return 0
    view = source_view(source, workspace.scan)
    return sum(part.rows for part in source.parts) - int(
        workspace.value(f"select count(*) from ({view})")
    )


def _summary(source: StoredSource) -> str:
    rejected = sum(part.rows for part in source.rejects)
    notes = [f"{source.rows:,} rows"]
    if rejected:
        notes.append(f"{rejected:,} in `rejects`")
    if source.overridden:
        notes.append(f"{source.overridden:,} overridden by key")
    if forgotten := sum(load.forgotten for load in source.loads):
        notes.append(f"{forgotten:,} forgotten")
    return ", ".join(notes)
