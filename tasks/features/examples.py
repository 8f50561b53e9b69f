"""Turns the training queries into one table of texts, labels and splits."""

import pyarrow as pa

from textmill.fingerprint import fingerprint
from textmill.progress import log
from textmill.tasks.context import Context
from textmill.tasks.features.labelled import inputs_of, labelled_rows, stored_texts
from textmill.tasks.features.splits import Shares, assign
from textmill.tasks.selection import named_texts
from textmill.warehouse.manifest import Manifest, Part
from textmill.warehouse.queries import literal, query
from textmill.warehouse.workspace import Workspace


def build_examples(
    context: Context, workspace: Workspace, manifest: Manifest
) -> tuple[list[Part], list[Part]]:
    """Define `_examples`, and return its staged parts and those of the newly recorded splits."""
    labelled = labelled_rows(context, workspace, manifest, context.selections_of("train"))
    workspace.connection.execute(f"create table _labelled as {labelled}")
    workspace.connection.execute(query("features/leave_out"))
    recorded = _record_splits(context, workspace, manifest)
    parts = workspace.write_split(query("features/examples", texts=stored_texts(context)))
    define_examples(context, workspace, parts)
    kept = sum(part.rows for part in parts)
    if unused := workspace.value("select count(*) from _labelled") - kept:
        log.warning(
            "%d rows are left out: their text and their group are in different splits.", unused
        )
    return parts, recorded


def define_examples(context: Context, workspace: Workspace, parts: list[Part]) -> None:
    """Define `_examples`, and `_inputs` with a row for each of their inputs."""
    workspace.define("_examples", f"from {workspace.scan(parts)}")
    selects = (
        f"select {named_texts(columns.split(', '))}, text_hash({columns}) as text_hash, split "
        "from _examples"
        for columns in inputs_of(context)
    )
    workspace.define("_inputs", " union all ".join(selects))


def _record_splits(context: Context, workspace: Workspace, manifest: Manifest) -> list[Part]:
    """Define `_splits` for every row that we split, with the earlier ones as they were."""
    train = context.spec.train
    assert train
    shares = Shares(
        0 if train.validation else train.split.validation, 0 if train.test else train.split.test
    )
    scheme = literal(fingerprint(shares.of_splits, train.split.group, train.split.time))

    def define(parts: list[Part]) -> None:
        rows = workspace.scan(parts) if parts else f"({query('views/splits')})"
        workspace.define("_splits", f"from {rows} where scheme = {scheme}")

    define(manifest.splits)
    new = workspace.table(query("features/unsplit"))
    if not len(new):
        return []
    counts = workspace.rows(query("features/split_counts"))
    recorded = {(label, split): rows for label, split, rows in counts}
    splits = assign(new, recorded, shares, by_time=bool(train.split.time))
    assigned = pa.table(
        [new["text_key"], new["group_key"], splits], ["text_key", "group_key", "split"]
    )
    workspace.connection.register("_assigned", assigned)
    part = workspace.write(
        "select text_key::uuid as text_key, group_key::uuid as group_key, split, "
        f"{scheme} as scheme from _assigned"
    )
    define([*manifest.splits, part])
    return [part]
