"""Materializes `score.from` once, with the hashes that tell which rows are new."""

from dataclasses import dataclass

from textmill.errors import UserError
from textmill.tasks import addresses
from textmill.tasks.context import Context
from textmill.tasks.score.sides import stage_sides
from textmill.tasks.selection import Columns, as_text, named_texts
from textmill.warehouse.manifest import Manifest
from textmill.warehouse.queries import identifier, literal, query
from textmill.warehouse.workspace import Workspace

_OUR_COLUMNS = {
    *("status", "truncated"),
    *("model_version", "engine", "scored_at", "_text_hash", "_row_hash", "_entry_hash"),
    *("_position", "file_row_number"),
}
# Parquet would store these as floats, and lose digits.
_WIDE_INTEGERS = ("HUGEINT", "UHUGEINT")


@dataclass(frozen=True)
class Selected:
    """Describes the views `_selected` (the rows) and `_texts` (their texts and hashes)."""

    inputs: str
    columns: dict[str, str]
    rows: int

    def has_columns(self, columns: dict[str, str]) -> bool:
        return list(columns.items()) == list(self.columns.items())


def select_rows(
    context: Context, workspace: Workspace, manifest: Manifest, outputs: dict[str, str]
) -> Selected:
    """`outputs` has the types of the model's columns."""
    spec = context.spec
    assert spec.score
    columns = context.selections["score.from"].bind(workspace, manifest, "_score_from")
    free = _free_names(list(columns.types), _OUR_COLUMNS | set(outputs))
    names = {identifier(name): identifier(new) for name, new in free.items()}
    values = [
        f"{old}{'::decimal(38, 0)' * (kind in _WIDE_INTEGERS)} as {new}"
        for (old, new), kind in zip(names.items(), columns.types.values(), strict=True)
    ]
    place: list[str] = [name for name in ("_file", "_row") if name in free]
    part = workspace.write(
        query(
            "score/selected",
            values=", ".join(values),
            texts=", ".join(columns.texts(spec.scored_text)),
            content=_spelled_out(columns, sorted(set(free) - set(place))),
            place=_spelled_out(columns, place),
        )
    )
    scan = workspace.scan([part])
    workspace.define("_selected", f"select *, file_row_number as _position from {scan}")
    stored = [
        as_text(names[columns.find(name, "`text`")], columns.type_of(name.strip()))
        for name in spec.scored_text
    ]
    texts = f"select _text_hash, {named_texts(stored)} from _selected"
    if spec.score.match:
        stage_sides(context, workspace, manifest, columns)
        texts += " union all select _text_hash, text from _candidates"
    workspace.define("_texts", f"from ({texts}) where _text_hash is not null")
    _require_unique_keys(context, workspace, columns, names)
    described = {new: columns.types[name] for name, new in free.items()}
    return Selected(addresses.scoring_inputs(context, manifest), described | outputs, part.rows)


def _spelled_out(columns: Columns, names: list[str]) -> str:
    """A row as one text, which neither an empty new column nor the time zone changes."""
    pieces = ["''"]
    for name in names:
        zoned = columns.types[name] == "TIMESTAMP WITH TIME ZONE"
        value = f"epoch_us({identifier(name)})" if zoned else identifier(name)
        pieces.append(f"named({literal(name)}, {value}::varchar)")
    return f"concat({', '.join(pieces)})"


def _free_names(names: list[str], ours: set[str]) -> dict[str, str]:
    taken, free = ours | {name.lower() for name in names}, {}
    for name in names:
        new = name
        while name.lower() in ours and new.lower() in taken:
            new += "_input"
        free[name] = new
    return free


def _require_unique_keys(
    context: Context, workspace: Workspace, columns: Columns, names: dict[str, str]
) -> None:
    assert context.spec.score
    if not (key := context.spec.score.key):
        return
    listed = ", ".join(names[columns.find(name, "score.key")] for name in key)
    for *values, rows in workspace.rows(query("score/repeated_key", key=listed)):
        shown = ", ".join(f"{name} = {value!r}" for name, value in zip(key, values, strict=True))
        raise UserError(
            f"score.key must be unique, but {rows} rows have {shown}. Nothing was published. "
            "If later records replace earlier ones, set `key` on the source."
        )
