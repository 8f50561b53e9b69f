"""Brings `predictions` in line with the selected rows, in one commit."""

from pathlib import Path

from textmill.spec.schema import Match
from textmill.tasks.score.matches import update_matches
from textmill.tasks.score.selected import Selected
from textmill.warehouse.manifest import Manifest, Part, Predictions, Published
from textmill.warehouse.queries import query
from textmill.warehouse.workspace import Workspace


def publish(workspace: Workspace, selected: Selected, number: int, match: Match | None) -> None:
    """Only the parts that hold a changed row are rewritten."""
    manifest = workspace.store.read()
    before = manifest.published
    goes_on = before and before.version == number and selected.has_columns(before.columns)
    old = before.parts if before and goes_on else []
    workspace.define("_fresh", "from _selected")
    if old:
        changed = query("score/changed_rows", published=workspace.scan(old))
        workspace.connection.execute(f"create or replace table _changed as {changed}")
        workspace.define("_fresh", "from _selected semi join _changed using (_row_hash)")
        old = _without_changed(workspace, old)
    version = manifest.version(number)
    typed = ", ".join(f"null::{kind} as {name}" for name, kind in version.output_columns.items())
    scan = f"({query('score/no_outputs', columns=typed)})"
    if version.outputs:
        scan = workspace.scan(version.outputs)
    earlier = before.matches if before else None
    matches = update_matches(workspace, match, number, scan, earlier) if match else None
    fresh = workspace.write_split(query("score/predictions", outputs=scan, version=number))
    # An empty table keeps one empty part, for its columns.
    parts = [part for part in (*old, *fresh) if part.rows] or fresh
    history = _new_history(workspace, manifest, fresh, number)
    with workspace.commit() as latest:
        latest.published = Published(
            version=number,
            inputs=selected.inputs,
            columns=selected.columns,
            parts=parts,
            matches=matches,
        )
        if added := [part for part in history if part.rows]:
            if not latest.history or not selected.has_columns(latest.history[-1].columns):
                latest.history.append(Predictions(columns=selected.columns, parts=[]))
            latest.history[-1].parts += added


def _without_changed(workspace: Workspace, parts: list[Part]) -> list[Part]:
    rows = workspace.scan(parts, "filename = '_position'")
    stale = workspace.rows(
        f"select distinct _position from {rows} semi join _changed using (_row_hash)"
    )
    names = {Path(path).name for (path,) in stale}
    return [
        workspace.write(f"from {workspace.scan([part])} anti join _changed using (_row_hash)")
        if part.name in names
        else part
        for part in parts
    ]


def _new_history(
    workspace: Workspace, manifest: Manifest, fresh: list[Part], number: int
) -> list[Part]:
    """A row that only moved within its file is published again, but is not a new prediction."""
    if not manifest.history:
        return fresh
    entries = (workspace.scan(entry.parts) for entry in manifest.history)
    history = " union all ".join(
        f"select _entry_hash, model_version from {each}" for each in entries
    )
    rows = query("score/new_history", fresh=workspace.scan(fresh), history=history, version=number)
    all_new = workspace.value(f"select count(*) from ({rows})") == sum(part.rows for part in fresh)
    return fresh if all_new else workspace.write_split(rows)
