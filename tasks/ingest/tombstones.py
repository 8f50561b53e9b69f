"""Keeps forgotten records out of a source, also when their file is read again."""

from collections.abc import Sequence

from textmill.tasks.ingest.columns import describe
from textmill.warehouse.manifest import Load, SourcePart
from textmill.warehouse.queries import identifier, literal
from textmill.warehouse.workspace import Workspace

NO_IDENTITY = "md5('')::uuid"


def identity(part: SourcePart, columns: Sequence[str]) -> str:
    """SQL for the hash of a record's values as its file wrote them."""
    stored = {name.casefold(): identifier(name) for name in part.types}
    values = [
        f"named({literal(name)}, {stored[name]}::varchar)"
        for name in map(str.casefold, columns)
        if name in stored
    ]
    return f"md5(concat({', '.join([literal(''), *values])}))::uuid"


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
        scan, forgotten = workspace.scan([part]), f"{identity(part, columns)} in (from {hashes})"
        counts = f"select load_of(_order), count(*) from {scan} where {forgotten} group by 1"
        if not (dropped := workspace.rows(counts)):
            kept.append(part)
            continue
        for number, count in dropped:
            by_number[number].rows -= count
            by_number[number].forgotten += count
        written = workspace.write(f"from {scan} where not {forgotten} order by _order")
        kept += [describe(workspace, written, part.typed)] if written.rows else []
    return kept
