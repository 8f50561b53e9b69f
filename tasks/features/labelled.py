"""The rows of training queries, in one shape for every task kind."""

from collections.abc import Sequence

from textmill.errors import UserError
from textmill.tasks.context import Context
from textmill.tasks.features.columns import example_label, example_texts
from textmill.tasks.selection import Columns, Selection, named_texts
from textmill.warehouse.manifest import Manifest, Weights
from textmill.warehouse.queries import literal, query
from textmill.warehouse.workspace import Workspace

# A pair and its mirror image are one example.
_EITHER_WAY = "text_key(least(text, text_pair), greatest(text, text_pair))"


def inputs_of(context: Context) -> list[str]:
    """The columns of an example that the model reads at once, for each time that it reads."""
    embeds = context.spec.task == "embed"
    return ["text", "text_pair", "text_negative"] if embeds else [context.text_columns]


def stored_texts(context: Context) -> str:
    return ", ".join(inputs_of(context))


def text_key(context: Context) -> str:
    """SQL that is equal for examples that a model cannot tell apart."""
    return _text_key(context.spec.task, context.spec.pairs)


def _text_key(task: str, pairs: bool) -> str:
    if task == "embed":
        return _EITHER_WAY
    return "text_key(text, text_pair)" if pairs else "text_key(text)"


def hashed_examples(weights: Weights, examples: str) -> str:
    """SQL for what a version remembers of its examples."""
    key = _text_key(weights.task, weights.pairs)
    return f"select {key} as text_key, md5(label)::uuid as label_hash, split from {examples}"


def labelled_rows(
    context: Context, workspace: Workspace, manifest: Manifest, selections: Sequence[Selection]
) -> str:
    """SQL. A row with no text has a null `text_hash`, and one with no label a null `label`."""
    spec, selects = context.spec, []
    for selection in selections:
        given = selection.key.removeprefix("train.").lstrip("-")
        columns = selection.bind(workspace, manifest, f"_train_{given}")
        splits = selection.key == "train.from"
        group, time = _split_columns(context, columns) if splits else ("null", "null")
        selects.append(
            query(
                "features/labelled",
                named_texts=named_texts(example_texts(spec, columns)),
                texts=(texts := stored_texts(context)),
                hash=f"{'example' if spec.task == 'embed' else 'text'}_hash({texts})",
                text_key=text_key(context),
                together=context.text_columns,
                label=example_label(spec, columns),
                stratum="label" if spec.task == "classify" else "''",
                group=group,
                time=time,
                given="null" if splits else literal(given),
                view=f"_train_{given}",
            )
        )
    return " union all ".join(selects)


def usable(rows: str) -> str:
    return f"from ({rows}) where text_hash is not null and label is not null"


def count_unknown(workspace: Workspace, manifest: Manifest, view: str) -> int:
    """How many of a view's examples the last training did not have."""
    rows = f"select text_hash, label from {view}"
    if manifest.weights:
        trained_on = workspace.scan(manifest.weights.training_set.examples)
        rows += f" except select text_hash, label from {trained_on}"
    return int(workspace.value(f"select count(*) from ({rows})"))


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
