"""A version's figures on rows whose labels came after it was trained."""

import pyarrow as pa

from textmill.models.objectives.objective import Objective
from textmill.tasks.features.labels import names_in
from textmill.tasks.registry.measuring import trained_keys
from textmill.warehouse.manifest import Part, Version
from textmill.warehouse.queries import query
from textmill.warehouse.workspace import Workspace

_MOST_ROWS, _RECENT_ROWS = 100_000, 500
_LEAST_ROWS_FOR_A_RULE = 30
_SCHEMA = pa.schema(
    {
        "version": pa.int32(),
        "metric": pa.string(),
        "value": pa.float64(),
        "rows": pa.int64(),
        "recent_value": pa.float64(),
        "recent_rows": pa.int64(),
    }
)


def late_labels(workspace: Workspace, version: Version) -> pa.Table | None:
    """The version's outputs with their labels from the view `_labelled`, the latest first."""
    if not version.outputs or not version.known:
        return None
    return workspace.table(
        query(
            "monitor/late_labels",
            outputs=workspace.scan(version.outputs),
            known=workspace.scan(version.known),
            trained=trained_keys(workspace, version),
            limit=_MOST_ROWS,
        )
    )


def measure_live(
    workspace: Workspace, objective: Objective, number: int, rows: pa.Table
) -> tuple[list[Part], dict[str, float]]:
    """The rows of the view `live_metrics`, and the recent figures if they rest on enough rows."""
    for label in rows["_label"].unique().to_pylist():
        names_in(type(objective), label)
    latest = rows.slice(0, _RECENT_ROWS)
    whole, recent = (objective.grade(each, each["_label"].to_pylist()) for each in (rows, latest))
    figures = [
        (number, name, value, len(rows), recent.get(name), len(latest))
        for name, value in whole.items()
    ]
    if not figures:
        return [], {}
    part = workspace.write_table(pa.table(list(zip(*figures, strict=True)), schema=_SCHEMA))
    return [part], recent if len(latest) >= _LEAST_ROWS_FOR_A_RULE else {}
