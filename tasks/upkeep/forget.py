"""Erases chosen records from their sources, for good, and then all that was made from them."""

import shutil
from contextlib import ExitStack

import duckdb

from textmill.errors import UserError, did_you_mean
from textmill.tasks.context import Context
from textmill.tasks.ingest.changes import kept_as_written
from textmill.tasks.ingest.stage import count_overridden
from textmill.tasks.ingest.tombstones import NO_IDENTITY, drop_records, identity
from textmill.tasks.selection import Condition
from textmill.tasks.upkeep.traces import Traces
from textmill.warehouse.manifest import Manifest, StoredSource, Tombstones
from textmill.warehouse.views import typed_records
from textmill.warehouse.workspace import Workspace

# The long ones first, so that a wait for them does not hold up the night.
_LOCKS = ("trial", "train", "rescore", "ingest", "score", "monitor")
_FOLDERS_WITH_TEXT = ("cache/features", "cache/vectors", "cache/downloads", "trial")


def forget(context: Context, where: str, only: str | None, dry_run: bool) -> dict[str, int]:
    """The number of rows that each table loses."""
    store = context.store
    with ExitStack() as stack:
        for name in _LOCKS:
            stack.enter_context(store.lock(name))
        workspace = stack.enter_context(Workspace.open(store))
        condition = Condition.parse("--where", where, workspace.connection)
        if dry_run:
            return _erase_all(context, workspace, store.read(), condition, only)
        # With no grace, superseded parts go at once. They have the rows too.
        with store.commit(workspace.scratch, grace=0) as manifest:
            erased = _erase_all(context, workspace, manifest, condition, only)
            for folder in _FOLDERS_WITH_TEXT:
                shutil.rmtree(store.folder / folder, ignore_errors=True)
    return erased


def _erase_all(
    context: Context,
    workspace: Workspace,
    manifest: Manifest,
    condition: Condition,
    only: str | None,
) -> dict[str, int]:
    before, names = (
        manifest.model_copy(deep=True),
        _sources_for(workspace, manifest, condition, only),
    )
    erased = {
        name: _erase(context, workspace, name, manifest.sources[name], condition) for name in names
    }
    return erased | Traces(context, workspace, before, manifest).erase(names, condition)


def _sources_for(
    workspace: Workspace, manifest: Manifest, condition: Condition, only: str | None
) -> list[str]:
    """Those that have the columns of the condition."""
    if only and only not in manifest.sources:
        raise UserError(f"No source {only!r} is stored.{did_you_mean(only, manifest.sources)}")
    fit, faults = [], []
    for name in [only] if only else manifest.sources:
        records = typed_records(manifest.sources[name], workspace.scan)
        try:
            workspace.connection.sql(f"from ({records}) where {condition.sql}")
            fit.append(name)
        except duckdb.ProgrammingError as error:
            faults.append(f"{name}: {str(error).splitlines()[0]}")
    if not fit:
        raise UserError(f"--where fits no stored source. {' '.join(faults)}".strip())
    return fit


def _erase(
    context: Context, workspace: Workspace, name: str, source: StoredSource, condition: Condition
) -> int:
    chosen = f"select _order from ({typed_records(source, workspace.scan)}) where {condition.sql}"
    workspace.connection.execute(f"create or replace table _chosen as {chosen}")
    if not workspace.rows("from _chosen limit 1"):
        return 0
    vital = kept_as_written(context, name) if name in context.spec.sources else []
    telling = {each.casefold() for each in (*vital, *condition.mentioned)}
    columns = source.key or [each for each in source.columns if each.casefold() in telling]
    _define_identities(workspace, source, columns)
    # Older records with the same key are the same thing. Others that look alike are not.
    alike = "false" if source.key else "not bool_and(chosen)"
    vague = f"bool_or(chosen) and (hash = {NO_IDENTITY} or {alike})"
    if workspace.rows(f"select 1 from _identities group by hash having {vague} limit 1"):
        _define_identities(workspace, source, columns := list(source.columns))
    hashes = workspace.write("select distinct hash from _identities where chosen")
    source.tombstones.append(Tombstones(columns=columns, hashes=hashes))
    rows = sum(part.rows for part in source.parts)
    source.parts = drop_records(
        workspace, source.parts, source.loads, columns, workspace.scan([hashes])
    )
    source.overridden = count_overridden(workspace, source)
    return rows - sum(part.rows for part in source.parts)


def _define_identities(workspace: Workspace, source: StoredSource, columns: list[str]) -> None:
    selects = (
        f"select {identity(part, columns)} as hash, _order in (from _chosen) as chosen "
        f"from {workspace.scan([part])}"
        for part in source.parts
    )
    workspace.define("_identities", " union all ".join(selects))
