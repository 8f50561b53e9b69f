"""The two sides of `score.match`: the rows to score, and their candidates."""

from textmill.errors import UserError
from textmill.spec.schema import Spec
from textmill.tasks.context import Context
from textmill.tasks.selection import Columns
from textmill.warehouse.manifest import Manifest
from textmill.warehouse.queries import literal, query
from textmill.warehouse.workspace import Workspace


def _as_one_text(columns: Columns, names: list[str]) -> str:
    """Equal for equal values, also where one side has 10 and the other 10.0."""
    pieces = ["''"]
    for name in names:
        value = f"{columns.find(name, 'score.match')}::varchar"
        if columns.type_of(name).startswith(("DOUBLE", "FLOAT", "DECIMAL")):
            value = f"regexp_replace({value}, '\\.0*$|(\\.\\d*[1-9])0+$', '\\1')"
        pieces.append(f"named('', {value})")
    return " || ".join(pieces)


def _identifying(spec: Spec, rows: Columns, candidates: Columns) -> list[str]:
    """The columns that show a candidate to be the row itself, where both are from one source."""
    assert spec.score and spec.score.match

    def shared(names: list[str]) -> list[str]:
        return names if all(side.has(name) for name in names for side in (rows, candidates)) else []

    key = shared(spec.score.key) or shared(spec.score.match.key)
    if names := [*key, *shared(["_file"])] if key else shared(["_file", "_row"]):
        return names
    raise UserError(
        "score.from and score.match.against read the same source, so a row could match itself. "
        "Select the same key in both, or `_file` and `_row`."
    )


def _side(columns: Columns, text: str, key: list[str], within: list[str]) -> dict[str, str]:
    found = [columns.find(name, "The key of `score.match`") for name in key]
    if len(found) > 1:
        found = [f"struct_pack({', '.join(found)})"]
    if not found and not (columns.has("_file") and columns.has("_row")):
        raise UserError(f"`score.match` needs a `key` that tells the rows of {columns.key} apart.")
    return {
        "key": found[0] if found else "_file || ':' || _row",
        "text": columns.texts([text])[0],
        "within": _as_one_text(columns, within),
    }


def candidates_of(spec: Spec, columns: Columns) -> dict[str, str]:
    """SQL for each candidate's `key`, `text` and `within`."""
    assert spec.score and spec.score.match
    match, inherited = spec.score.match, spec.score.key
    key = match.key or (inherited if all(map(columns.has, inherited)) else [])
    return _side(columns, match.text or spec.scored_text[0], key, match.within)


def stage_sides(context: Context, workspace: Workspace, manifest: Manifest, rows: Columns) -> None:
    """Define `_rows` and `_candidates`. A row that is also a candidate has one `_identity`."""
    spec, scored = context.spec, context.selections["score.from"]
    assert spec.score and spec.score.match
    against = context.selections["score.match.against"]
    others = against.bind(workspace, manifest, "_against")
    own = _side(rows, spec.scored_text[0], spec.score.key, spec.score.match.within)
    # Two sources may well use the same ids.
    apart = scored.sql != against.sql and set(scored.sources).isdisjoint(against.sources)
    for name, view, columns, side in (
        ("_rows", "_score_from", rows, own),
        ("_candidates", "_against", others, candidates_of(spec, others)),
    ):
        identity = (
            literal(name) if apart else _as_one_text(columns, _identifying(spec, rows, others))
        )
        part = workspace.write(query("score/match_side", view=view, identity=identity, **side))
        workspace.define(name, f"from {workspace.scan([part])}")
