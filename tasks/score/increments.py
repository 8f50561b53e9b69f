"""Tells when a night only adds records, so that the earlier ones need not be read again."""

from textmill.fingerprint import fingerprint
from textmill.tasks import addresses
from textmill.tasks.context import Context
from textmill.warehouse.manifest import Basis, Manifest
from textmill.warehouse.workspace import Workspace


def basis_of(context: Context, manifest: Manifest, loads: int | None = None) -> Basis | None:
    """Of a table made from so many loads (default: all). None if rows may depend on others."""
    selection, score = context.selections["score.from"], context.spec.score
    if not selection.looks_row_wise or not score or score.match:
        return None
    source = manifest.sources[selection.sources[0]]
    loads = source.next_load if loads is None else loads
    held = [(each.number, each.file, each.rows) for each in source.loads if each.number < loads]
    # A new record that overrides an earlier one changes `overridden`.
    shape = [selection.sql, selection.timezone, source.columns, source.key, source.overridden]
    return Basis(
        loads=loads, fingerprint=fingerprint(addresses.scoring_settings(context), shape, held)
    )


def first_new_load(context: Context, workspace: Workspace, manifest: Manifest) -> int | None:
    """If the published rows are just what the loads before this one give."""
    if not (basis := manifest.published and manifest.published.basis):
        return None
    if basis != basis_of(context, manifest, basis.loads):
        return None
    # Only an aggregate, which a macro may hide, makes a row out of none.
    selection = context.selections["score.from"]
    selection.bind(
        workspace, manifest, "_no_rows", manifest.sources[selection.sources[0]].next_load
    )
    return None if workspace.rows("select 1 from _no_rows limit 1") else basis.loads
