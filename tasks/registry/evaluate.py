"""Any version's figures on any labelled rows, and the rows on which two versions differ."""

from collections.abc import Sequence

import pyarrow as pa

from textmill.errors import UserError
from textmill.models.objectives import objective_class
from textmill.progress import log
from textmill.tasks.context import Context
from textmill.tasks.features.labelled import labelled_rows, stored_texts, text_key, usable
from textmill.tasks.features.labels import names_in
from textmill.tasks.registry.live import stored_version
from textmill.tasks.registry.measuring import answers, measure, trained_keys
from textmill.tasks.selection import Selection, named_texts
from textmill.warehouse.manifest import Manifest
from textmill.warehouse.views import answer_column
from textmill.warehouse.workspace import Workspace

_FIGURES = pa.schema({"version": pa.int32(), "metric": pa.string(), "value": pa.float64()})


def evaluate(context: Context, numbers: Sequence[int], rows: str | None) -> pa.Table:
    manifest, figures = context.store.read(), []
    versions = [stored_version(context, manifest, each) for each in numbers or [_live(manifest)]]
    with Workspace.open(context.store) as workspace:
        labelled = (
            _held_out(context, workspace, manifest)
            if rows is None
            else usable(
                labelled_rows(context, workspace, manifest, [_selection(context, workspace, rows)])
            )
        )
        workspace.connection.execute(f"create table _rows as {labelled}")
        table = workspace.table(f"select {stored_texts(context)}, label from _rows")
        if not len(table):
            raise UserError("There is no row with a text and a label to evaluate on.")
        for label in table["label"].unique().to_pylist():
            names_in(objective_class(context.spec.task), label)
        for version in versions:
            seen = f"_rows semi join ({trained_keys(workspace, version)}) using (text_key)"
            if trained := workspace.value(f"select count(*) from {seen}"):
                log.warning("Version %d trained on %d of these rows.", version.version, trained)
            found = {"rows": len(table)} | ({"rows_trained_on": trained} if version.known else {})
            found |= measure(context, version, table).metrics
            figures += [(version.version, *each) for each in found.items()]
    return pa.table(list(zip(*figures, strict=True)), schema=_FIGURES)


def disagreements(context: Context, first: int | None, second: int, rows: str | None) -> pa.Table:
    manifest, texts = context.store.read(), context.text_columns
    versions = [
        stored_version(context, manifest, each) for each in (first or _live(manifest), second)
    ]
    if not (answer := answer_column(versions[0].output_columns)):
        raise UserError("Two versions' embeddings cannot be compared row by row.")
    name, comparable = answer
    with Workspace.open(context.store) as workspace:
        if rows is None:
            chosen = _held_out(context, workspace, manifest)
        else:
            columns = _selection(context, workspace, rows).bind(workspace, manifest, "_from")
            spec = context.spec
            names = spec.scored_text if all(map(columns.has, spec.scored_text)) else spec.text
            chosen = f"select {named_texts(columns.texts(names))} from _from"
        table = workspace.table(
            f"select distinct {texts} from ({chosen}) "
            f"where text_hash({texts}) is not null order by all"
        )
        if not len(table):
            raise UserError("There is no row with a text to compare on.")
        for column, version in zip((name, f"other_{name}"), versions, strict=True):
            table = table.append_column(column, answers(context, version, table)[name])
        workspace.connection.register("_both", table)
        differ = f"{comparable.format(name)} <> {comparable.format(f'other_{name}')}"
        return workspace.table(f"from _both where {differ}")


def _live(manifest: Manifest) -> int:
    if not manifest.live:
        raise UserError("There is no live model. Run `textmill run`, or name a version.")
    return manifest.live


def _selection(context: Context, workspace: Workspace, rows: str) -> Selection:
    return Selection.parse("--from", rows.strip(), context.spec, workspace.connection, None)


def _held_out(context: Context, workspace: Workspace, manifest: Manifest) -> str:
    """The last training's test rows or, if it had none, its validation rows."""
    if not context.spec.train or not manifest.weights:
        raise UserError("This pipeline has no test rows. Give a source or a SELECT with --from.")
    examples = workspace.scan(manifest.weights.training_set.examples)
    return (
        f"select *, {text_key(context)} as text_key from {examples} where split <> 'train' "
        "qualify split = min(split) over ()"
    )
