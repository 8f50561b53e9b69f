"""Brings `predictions` in line with the selected rows, in one commit."""

from collections.abc import Callable
from pathlib import Path

from textmill.models.scorer import Scorer
from textmill.tasks.context import Context
from textmill.tasks.monitor.drift import measure_drift
from textmill.tasks.score.assertions import require_checks
from textmill.tasks.score.matches import update_matches
from textmill.tasks.score.selected import Selected
from textmill.tasks.score.unsure import status_sql, unsure_below
from textmill.warehouse.compaction import Compactor
from textmill.warehouse.manifest import Part, Predictions, Published, Version
from textmill.warehouse.queries import query
from textmill.warehouse.workspace import Workspace


def publish(
    context: Context,
    workspace: Workspace,
    selected: Selected,
    number: int,
    scorer: Callable[[], Scorer],
) -> None:
    assert context.spec.score
    manifest, match = workspace.store.read(), context.spec.score.match
    before, version = manifest.published, manifest.version(number)
    _define_outputs(workspace, version)
    versions = map(manifest.version, [number, *selected.carried_versions])
    limits = unsure_below(context, workspace.connection, versions)
    marked_alike = before and all(
        limits.get(v) == before.unsure_below.get(v) for v in before.versions
    )
    old = _unchanged_parts(workspace, selected, before if marked_alike else None, number)
    fresh = workspace.write_split(
        query(
            "score/predictions",
            version=number,
            carried=selected.carried_rows,
            status=status_sql(limits),
        )
    )
    table = Published(
        version=number,
        inputs=selected.inputs,
        basis=selected.basis,
        columns=selected.columns,
        unsure_below=limits,
        sources=list(context.selections["score.from"].sources),
        # An empty table keeps one empty part, for its columns.
        parts=[part for part in (*old, *fresh) if part.rows] or fresh,
    )
    if selected.carried_versions:
        others = f"{workspace.scan(table.parts)} where model_version <> {number} order by 1"
        table.carried = [
            each for (each,) in workspace.rows(f"select distinct model_version from {others}")
        ]
    _define_new(workspace, before, fresh)
    require_checks(context, workspace, manifest, table)
    if match:
        table.matches = update_matches(workspace, match, number, before.matches if before else None)
    drift = measure_drift(context, workspace, manifest, scorer, number)
    history = _longer_history(workspace, manifest.history, selected, table, fresh)

    compactor = Compactor(workspace)
    table.parts, outputs = compactor.compact(table.parts), compactor.compact(version.outputs)
    for entry in history:
        entry.parts = compactor.compact(entry.parts)
    with workspace.commit() as latest:
        latest.published, latest.history = table, history
        if not context.spec.score.write_to:
            latest.deliveries = {}
        # A long re-score may have added outputs meanwhile.
        latest.version(number).outputs[: len(version.outputs)] = outputs
        if drift:
            drift.store(context, workspace, latest)


def _define_outputs(workspace: Workspace, version: Version) -> None:
    typed = ", ".join(f"null::{kind} as {name}" for name, kind in version.output_columns.items())
    stored = version.outputs and f"from {workspace.scan(version.outputs)}"
    workspace.define("_outputs", stored or query("score/no_outputs", columns=typed))


def _unchanged_parts(
    workspace: Workspace, selected: Selected, before: Published | None, number: int
) -> list[Part]:
    """Define `_fresh` as the other rows. Only the parts that hold a changed row are rewritten."""
    allowed = {number, *selected.carried_versions}
    goes_on = before and selected.has_columns(before.columns) and before.versions <= allowed
    if not before or not goes_on or selected.earlier:
        workspace.define("_fresh", "from _selected")
        return selected.earlier or []
    changed = query("score/changed_rows", published=workspace.scan(before.parts))
    workspace.connection.execute(f"create or replace table _changed as {changed}")
    workspace.define("_fresh", "from _selected semi join _changed using (_row_hash)")
    rows = workspace.scan(before.parts, "filename = '_position'")
    stale = workspace.rows(
        f"select distinct _position from {rows} semi join _changed using (_row_hash)"
    )
    names = {Path(path).name for (path,) in stale}
    return [
        workspace.write(f"from {workspace.scan([part])} anti join _changed using (_row_hash)")
        if part.name in names
        else part
        for part in before.parts
    ]


def _define_new(workspace: Workspace, before: Published | None, fresh: list[Part]) -> None:
    """Define `_new_texts`: those of the rows that the table did not have."""
    entries = f"select _entry_hash from {workspace.scan(fresh)}"
    if before:
        entries += f" anti join {workspace.scan(before.parts)} old using (_entry_hash)"
    new = workspace.scan([workspace.write(entries)])
    workspace.define("_new_texts", f"from _row_texts semi join {new} using (_entry_hash)")


def _longer_history(
    workspace: Workspace,
    history: list[Predictions],
    selected: Selected,
    table: Published,
    fresh: list[Part],
) -> list[Predictions]:
    """A row that only moved within its file is published again, but is not a new prediction."""
    if history:
        rows = query(
            "score/new_history",
            fresh=workspace.scan(fresh),
            table=workspace.scan(table.parts),
            history=" union all ".join(
                f"select _entry_hash, model_version from {workspace.scan(entry.parts)}"
                for entry in history
            ),
        )
        if workspace.value(f"select count(*) from ({rows})") < sum(part.rows for part in fresh):
            fresh = workspace.write_split(rows)
    if added := [part for part in fresh if part.rows]:
        if not history or not selected.has_columns(history[-1].columns):
            history.append(Predictions(columns=selected.columns, parts=[]))
        history[-1].parts += added
        history[-1].sources = sorted({*history[-1].sources, *table.sources})
    return history
