"""Turns the training queries into one table of texts, labels and splits."""

import pyarrow as pa

from textmill.errors import UserError
from textmill.fingerprint import fingerprint
from textmill.progress import log
from textmill.tasks.context import Context
from textmill.tasks.features.columns import example_label, example_texts
from textmill.tasks.features.splits import Shares, assign
from textmill.tasks.selection import Columns, named_texts
from textmill.warehouse.manifest import Manifest, Part
from textmill.warehouse.queries import literal, query
from textmill.warehouse.workspace import Workspace

# A pair and its mirror image are one example.
_EITHER_WAY = "text_key(least(text, text_pair), greatest(text, text_pair))"


def build_examples(
    context: Context, workspace: Workspace, manifest: Manifest
) -> tuple[list[Part], list[Part]]:
    """Define `_examples`, and return its staged parts and those of the newly recorded splits."""
    _materialize(context, workspace, manifest)
    recorded = _record_splits(context, workspace, manifest)
    parts = workspace.write_split(query("features/examples", texts=_stored_texts(context)))
    define_examples(context, workspace, parts)
    if unused := workspace.value("select count(*) from _labelled") - sum(
        part.rows for part in parts
    ):
        log.warning(
            "%d rows are left out: their text and their group are in different splits.", unused
        )
    return parts, recorded


def inputs_of(context: Context) -> list[str]:
    """The columns of `_examples` that the model reads at once, for each time that it reads."""
    embeds = context.spec.task == "embed"
    return ["text", "text_pair", "text_negative"] if embeds else [context.text_columns]


def _stored_texts(context: Context) -> str:
    return ", ".join(inputs_of(context))


def define_examples(context: Context, workspace: Workspace, parts: list[Part]) -> None:
    """Define `_examples`, and `_inputs` with a row for each of their inputs."""
    workspace.define("_examples", f"from {workspace.scan(parts)}")
    selects = (
        f"select {named_texts(columns.split(', '))}, text_hash({columns}) as text_hash, split "
        "from _examples"
        for columns in inputs_of(context)
    )
    workspace.define("_inputs", " union all ".join(selects))


def _materialize(context: Context, workspace: Workspace, manifest: Manifest) -> None:
    spec, selects = context.spec, []
    for selection in context.selections_of("train"):
        given = selection.key.removeprefix("train.")
        columns = selection.bind(workspace, manifest, f"_train_{given}")
        group, time = _split_columns(context, columns) if given == "from" else ("null", "null")
        selects.append(
            query(
                "features/labelled",
                named_texts=named_texts(example_texts(spec, columns)),
                texts=(texts := _stored_texts(context)),
                hash=f"{'example' if spec.task == 'embed' else 'text'}_hash({texts})",
                text_key=_EITHER_WAY if spec.task == "embed" else f"text_key({texts})",
                together=context.text_columns,
                label=example_label(spec, columns),
                stratum="label" if spec.task == "classify" else "''",
                group=group,
                time=time,
                given="null" if given == "from" else literal(given),
                view=f"_train_{given}",
            )
        )
    workspace.connection.execute(f"create table _labelled as {' union all '.join(selects)}")
    workspace.connection.execute(query("features/leave_out"))


def _split_columns(context: Context, columns: Columns) -> tuple[str, str]:
    assert context.spec.train
    split = context.spec.train.split
    group = columns.find(split.group, "train.split.group") if split.group else "null"
    time = columns.find(split.time, "train.split.time") if split.time else "null"
    if split.time and columns.type_of(split.time) == "VARCHAR":
        raise UserError(
            f"train.split.time names {split.time!r}, which is text and may sort wrongly. "
            "Give it a type under the source's `types`, or parse it in the query."
        )
    return group, time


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
