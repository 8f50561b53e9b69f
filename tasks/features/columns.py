"""Where a training query has the texts and the label, for each task kind."""

from textmill.errors import UserError
from textmill.spec.schema import Spec
from textmill.tasks.selection import Columns

_NO_LABEL = "'null'"


def example_texts(spec: Spec, columns: Columns) -> list[str]:
    """SQL for each text. For `embed`, a row with no negative repeats its positive there."""
    if spec.task != "embed":
        return columns.texts(spec.text)
    names = spec.embedded_text
    anchor, positive = columns.texts(names[:2])
    if len(names) == 2 or (len(spec.text) == 1 and not columns.has(names[2])):
        return [anchor, positive, positive]
    (negative,) = columns.texts(names[2:])
    return [anchor, positive, f"if(is_blank({negative}), {positive}, {negative})"]


def example_label(spec: Spec, columns: Columns) -> str:
    """SQL for a class's name, or for any other label as JSON. It is null where there is none."""
    name = next(filter(columns.has, spec.label_names), spec.label)
    if spec.task == "pretrain" or (spec.task == "embed" and not _has_scores(spec, columns, name)):
        return _NO_LABEL
    label = columns.find(name, "`label`")
    if columns.type_of(name) in ("FLOAT", "DOUBLE"):
        label = f"if(isnan({label}), null, {label})"
    if spec.task == "classify":
        return f"nullif(tidy({label}::varchar), '')"
    if spec.task == "multilabel" and columns.type_of(name).startswith(("DOUBLE", "DECIMAL")):
        raise UserError(
            f"The labels {name!r} are decimal numbers, perhaps because ids such as 1,10 were read "
            "as one. Make that column text, with the source's `types`."
        )
    value = label
    if spec.task == "tag":
        lists = (
            each
            for each in (*spec.text, "tokens")
            if columns.has(each) and columns.type_of(each) == "VARCHAR[]"
        )
        words = next((columns.find(each, "`text`") for each in lists), "null")
        value = f"{{text: {columns.texts(spec.text)[0]}, words: {words}, label: {label}}}"
    return f"if({label} is null, null, to_json({value})::varchar)"


def _has_scores(spec: Spec, columns: Columns, name: str) -> bool:
    if spec.loss or "label" in spec.model_fields_set:
        return spec.loss in (None, "cosine")
    has_negative = any(map(columns.has, spec.embedded_text[2:]))
    return columns.has(name) and not has_negative
