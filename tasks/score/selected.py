"""Materializes `score.from` once, with the hashes that tell which rows are new."""

from dataclasses import dataclass

from textmill.errors import UserError
from textmill.tasks import addresses
from textmill.tasks.context import Context
from textmill.tasks.score.sides import stage_sides
from textmill.tasks.selection import Columns, as_text, named_texts
from textmill.warehouse.manifest import Manifest, Version
from textmill.warehouse.queries import identifier, literal, query
from textmill.warehouse.workspace import Workspace

_OUR_COLUMNS = {
    *("status", "truncated"),
    *("model_version", "engine", "scored_at", "_text_hash", "_row_hash", "_entry_hash"),
    *("_position", "file_row_number"),
    *("review_rank", "other_version", "other_prediction", "other_entities"),
}
# Parquet would store these as floats, and lose digits.
_WIDE_INTEGERS = ("HUGEINT", "UHUGEINT")


@dataclass(frozen=True)
class Selected:
    """Describes the views `_selected`, `_row_texts`, and `_texts` (all that has to be scored)."""

    inputs: str
    columns: dict[str, str]
    rows: int
    key: list[str]
    """The quoted columns of `score.key`."""
    carried_versions: list[int]
    """Those whose rows stay as they are."""
    carried_rows: str
    """SQL for those of the view `_fresh`."""

    def has_columns(self, columns: dict[str, str]) -> bool:
        return list(columns.items()) == list(self.columns.items())


def select_rows(
    context: Context, workspace: Workspace, manifest: Manifest, version: Version
) -> Selected:
    spec, outputs = context.spec, version.output_columns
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
    described = {new: columns.types[name] for name, new in free.items()}
    stored = stored_text_columns(context, described, outputs)
    workspace.define(
        "_row_texts",
        f"select _entry_hash, _position, _text_hash, {stored} from _selected",
    )
    with_text = "from _row_texts where _text_hash is not null"
    texts = f"select _text_hash, {context.text_columns} from ({with_text})"
    carried_rows = "select null::uuid as _entry_hash where false"
    if carried := carried_versions(context, manifest, version):
        assert manifest.published
        published, versions = workspace.scan(manifest.published.parts), ", ".join(map(str, carried))
        kept = f"from {published} where model_version in ({versions})"
        texts += f" anti join ({kept}) using (_entry_hash)"
        carried_rows = query("score/carried", outputs=", ".join(outputs), kept=kept)
    if spec.score.match:
        stage_sides(context, workspace, manifest, columns)
        texts += " union all select _text_hash, text from _candidates"
    workspace.define("_texts", texts)
    inputs = addresses.scoring_inputs(context, manifest)
    key = [names[columns.find(name, "score.key")] for name in spec.score.key]
    return Selected(inputs, described | outputs, part.rows, key, carried, carried_rows)


def carried_versions(context: Context, manifest: Manifest, version: Version) -> list[int]:
    """The other versions whose published rows may stay beside this one's."""
    score, published = context.spec.score, manifest.published
    if not score or score.rescore == "all" or not published:
        return []
    others = map(manifest.version, sorted(published.versions - {version.version}))
    return [each.version for each in others if each.is_like(version) and not each.rolled_back]


def input_columns(columns: dict[str, str], outputs: dict[str, str]) -> dict[str, str]:
    """Of a table of predictions: the stored names, by the case-folded ones of `score.from`."""
    ours, found = _OUR_COLUMNS | set(outputs), {}
    for name in (each for each in columns if each not in outputs):
        plain = name.casefold().removesuffix("_input")
        found[name.casefold()] = name
        found |= {plain: name} if plain in ours else {}
    return found


def stored_text_columns(context: Context, columns: dict[str, str], outputs: dict[str, str]) -> str:
    """A select list for the texts of a table of predictions that has these columns."""
    stored = input_columns(columns, outputs)
    names = [stored[name.strip().casefold()] for name in context.spec.scored_text]
    return named_texts([as_text(identifier(name), columns[name]) for name in names])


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


def require_unique_keys(workspace: Workspace, key: list[str]) -> None:
    if not key:
        return
    for *values, rows in workspace.rows(query("score/repeated_key", key=", ".join(key))):
        shown = ", ".join(
            f"{name[1:-1]} = {value!r}" for name, value in zip(key, values, strict=True)
        )
        raise UserError(
            f"score.key must be unique, but {rows} rows have {shown}. Nothing was published. "
            "If later records replace earlier ones, set `key` on the source."
        )
