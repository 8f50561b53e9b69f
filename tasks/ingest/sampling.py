"""What a trial reads of a source: a few rows, spread over the start of its files."""

import sys

from textmill.warehouse.manifest import SourcePart
from textmill.warehouse.queries import identifier
from textmill.warehouse.workspace import Workspace

# Files are often sorted by label, so their first few rows would be of one class.
_RECORDS_TO_SAMPLE_FROM = 50_000


def records_to_read(limit: int | None) -> int:
    return max(limit, _RECORDS_TO_SAMPLE_FROM) if limit else sys.maxsize


def keep_sample(
    workspace: Workspace, parts: list[SourcePart], limit: int, key: list[str]
) -> list[SourcePart]:
    """Chosen by key where there is one, so that sources with the same keys still join."""
    if sum(part.rows for part in parts) <= limit:
        return parts
    values = f"concat({', '.join(map(identifier, key))})" if key else "_order"
    orders = " union all ".join(
        f"select _order, hash({values}) as draw from {workspace.scan([part])}" for part in parts
    )
    chosen = f"from ({orders}) order by draw limit {limit}"
    workspace.connection.execute(f"create or replace table _chosen as {chosen}")
    rows = "from {} semi join _chosen using (_order) order by _order"
    kept = [workspace.write(rows.format(workspace.scan([part]))) for part in parts]
    return [old.model_copy(update=dict(new)) for old, new in zip(parts, kept, strict=True)]
