"""Stages parts without some rows or values. Parts with none of them stay as they are."""

from typing import TypeVar

from textmill.warehouse.manifest import Part
from textmill.warehouse.workspace import Workspace

P = TypeVar("P", bound=Part)


def without(workspace: Workspace, parts: list[P], condition: str) -> list[P]:
    return _rewritten(workspace, parts, condition, "*", f"({condition}) is not true")


def blanked(workspace: Workspace, parts: list[P], column: str, condition: str) -> list[P]:
    columns = f"* replace (if({condition}, '(erased)', {column}) as {column})"
    return _rewritten(workspace, parts, condition, columns, "true")


def _rewritten(
    workspace: Workspace, parts: list[P], condition: str, columns: str, kept: str
) -> list[P]:
    def rewritten(part: P) -> P:
        scan = workspace.scan([part])
        if not workspace.rows(f"select 1 from {scan} where {condition} limit 1"):
            return part
        return part.model_copy(
            update=dict(workspace.write(f"select {columns} from {scan} where {kept}"))
        )

    return list(map(rewritten, parts))
