"""Materializes `score.from` once, with the hashes that tell which rows are new."""

from dataclasses import dataclass

from textmill.errors import UserError
from textmill.tasks import addresses
from textmill.tasks.context import Context
from textmill.tasks.score.columns import free_names, stored_text_columns
from textmill.tasks.score.increments import basis_of, first_new_load
from textmill.tasks.score.sides import stage_sides
from textmill.tasks.score.unsure import unsure_below
from textmill.tasks.selection import Columns
from textmill.warehouse.manifest import Basis, Manifest, Part, Version
from textmill.warehouse.queries import identifier, literal, query
from textmill.warehouse.workspace import Workspace

# Parquet would store these as floats, and lose digits.
_WIDE_INTEGERS = ("HUGEINT", "UHUGEINT")


@dataclass(frozen=True)
class Selected:
    """Describes the views `_selected`, `_row_texts`, and `_texts` (all that has to be scored)."""

    inputs: str
    columns: dict[str, str]
    rows: int
    basis: Basis | None
    earlier: list[Part] | None
    """If `_selected` has only the new rows: the published parts, which all stay."""
    key: list[str]
    """The quoted columns of `score.key`."""
    carried_versions: list[int]
    """Those whose rows stay as they are."""
    carried_rows: str
    """SQL for those of the view `_fresh`."""

    def has_columns(self, columns: dict[str, str]) -> bool:
        return list(columns.items()) == list(self.columns.items())


def select_rows(
    context: Context,
    workspace: Workspace,
    manifest: Manifest,
    version: Version,
    whole: bool = False,
) -> Selected:
    """Unless `whole`, only the new rows, where nothing else can have changed."""
    spec, outputs, published = context.spec, version.output_columns, manifest.published
    assert spec.score
    carried = carried_versions(context, manifest, version)
    limits = unsure_below(context, workspace.connection, [version, *map(manifest.version, carried)])
    goes_on = published and (published.version, published.carried) == (version.version, carried)
    goes_on = goes_on and published and published.unsure_below == limits
    first_load = first_new_load(context, workspace, manifest) if goes_on and not whole else None
    columns = context.selections["score.from"].bind(workspace, manifest, "_score_from", first_load)
    free = free_names(list(columns.types), outputs)
    names = {identifier(name): identifier(new) for name, new in free.items()}
    values = [
        f"{old}::decimal(38, 0) as {new}" if kind in _WIDE_INTEGERS else f"{old} as {new}"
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
    if published and first_load is not None and described | outputs != published.columns:
        # Another DuckDB may give the same query other types.
        return select_rows(context, workspace, manifest, version, whole=True)
    stored = stored_text_columns(context, described, outputs)
    workspace.define(
        "_row_texts",
        f"select _entry_hash, _position, _text_hash, {stored} from _selected",
    )
    with_text = "from _row_texts where _text_hash is not null"
    texts = f"select _text_hash, {context.text_columns} from ({with_text})"
    carried_rows = "select null::uuid as _entry_hash where false"
    if published and carried:
        versions = ", ".join(map(str, carried))
        kept = f"from {workspace.scan(published.parts)} where model_version in ({versions})"
        texts += f" anti join ({kept}) using (_entry_hash)"
        carried_rows = query("score/carried", outputs=", ".join(outputs), kept=kept)
    if spec.score.match:
        stage_sides(context, workspace, manifest, columns)
        texts += " union all select _text_hash, text from _candidates"
    workspace.define("_texts", texts)
    earlier = published.parts if published and first_load is not None else None
    return Selected(
        inputs=addresses.scoring_inputs(context, manifest),
        columns=described | outputs,
        rows=part.rows + sum(each.rows for each in earlier or ()),
        basis=basis_of(context, manifest),
        earlier=earlier,
        key=[names[columns.find(name, "score.key")] for name in spec.score.key],
        carried_versions=carried,
        carried_rows=carried_rows,
    )


def carried_versions(context: Context, manifest: Manifest, version: Version) -> list[int]:
    """The other versions whose published rows may stay beside this one's."""
    score, published = context.spec.score, manifest.published
    if not score or score.rescore == "all" or not published:
        return []
    others = map(manifest.version, sorted(published.versions - {version.version}))
    return [each.version for each in others if each.is_like(version) and not each.rolled_back]


def _spelled_out(columns: Columns, names: list[str]) -> str:
    """A row as one text, which neither an empty new column nor the time zone changes."""
    pieces = ["''"]
    for name in names:
        zoned = columns.types[name] == "TIMESTAMP WITH TIME ZONE"
        value = f"epoch_us({identifier(name)})" if zoned else identifier(name)
        pieces.append(f"named({literal(name)}, {value}::varchar)")
    return f"concat({', '.join(pieces)})"


def require_unique_keys(workspace: Workspace, selected: Selected) -> None:
    if not (key := selected.key):
        return
    listed, keys = ", ".join(key), "_selected"
    if selected.earlier:
        same = " and ".join(f"old.{name} is not distinct from new.{name}" for name in key)
        clashing = f"{workspace.scan(selected.earlier)} old semi join _selected new on {same}"
        keys = f"(select {listed} from _selected union all select {listed} from {clashing})"
    if repeated := workspace.rows(query("score/repeated_key", key=listed, rows=keys)):
        *values, rows = repeated[0]
        shown = ", ".join(
            f"{name[1:-1]} = {value!r}" for name, value in zip(key, values, strict=True)
        )
        raise UserError(
            f"score.key must be unique, but {rows} rows have {shown}. Nothing was published. "
            "If later records replace earlier ones, set `key` on the source."
        )
