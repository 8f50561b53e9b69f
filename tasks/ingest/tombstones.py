"""Keeps forgotten records out of a source, also when their file is read again."""

from collections.abc import Iterable, Sequence

from textmill.tasks.context import Context
from textmill.tasks.ingest.changes import Changes
from textmill.tasks.ingest.columns import describe
from textmill.tasks.ingest.loading import Loaded
from textmill.tasks.ingest.remote import TABLE
from textmill.warehouse.manifest import Load, SourcePart
from textmill.warehouse.queries import identifier, literal
from textmill.warehouse.rewriting import blanked
from textmill.warehouse.store import Store
from textmill.warehouse.workspace import Workspace

NO_IDENTITY = "md5('')::uuid"


def identity(present: Iterable[str], columns: Sequence[str]) -> str:
    """SQL for the hash of a record's values as its file wrote them."""
    stored = {name.casefold(): identifier(name) for name in present}
    values = [
        f"named({literal(name)}, {stored[name]}::varchar)"
        for name in map(str.casefold, columns)
        if name in stored
    ]
    return f"md5(concat({', '.join([literal(''), *values])}))::uuid"


def drop_forgotten(
    context: Context, workspace: Workspace, changes: Changes, loaded: Loaded
) -> None:
    # A trial has a warehouse of its own, in which they must not return either.
    real, loads = Store(context.file.warehouse, context.spec.name), list(loaded.loads.values())
    for other, source in real.read().sources.items():
        # The same files may come under a new name.
        if other != changes.stored_name and (
            other in context.spec.sources
            or (TABLE in loaded.loads and source.reading_settings != changes.reading_settings)
            or loaded.loads.keys().isdisjoint(each.file for each in source.loads)
        ):
            continue
        for each in source.tombstones:
            hashes = real.scan([each.hashes])
            loaded.parts = drop_records(workspace, loaded.parts, loads, each.columns, hashes)
        if source.erased_rejects:
            hashes = real.scan(source.erased_rejects)
            loaded.rejects = blanked(
                workspace, loaded.rejects, "raw", f"md5(raw)::uuid in (from {hashes})"
            )


def drop_records(
    workspace: Workspace,
    parts: list[SourcePart],
    loads: Sequence[Load],
    columns: Sequence[str],
    hashes: str,
) -> list[SourcePart]:
    """The parts without the records whose identity the scan `hashes` has. `loads` count them."""
    kept, by_number = [], {load.number: load for load in loads}
    for part in parts:
        scan = workspace.scan([part])
        forgotten = f"{identity(part.types, columns)} in (from {hashes})"
        counts = f"select load_of(_order), count(*) from {scan} where {forgotten} group by 1"
        if not (dropped := workspace.rows(counts)):
            kept.append(part)
            continue
        for number, count in dropped:
            by_number[number].rows -= count
            by_number[number].forgotten += count
        written = workspace.write(f"from {scan} where not {forgotten} order by _order")
        if written.rows:
            kept.append(describe(workspace, written, part.typed))
    return kept
