"""The two sides of `score.match`: the rows to score, and their candidates."""

from textmill.errors import UserError
from textmill.spec.schema import Spec
from textmill.tasks.context import Context
from textmill.tasks.selection import Columns
from textmill.warehouse.manifest import Manifest
from textmill.warehouse.queries import literal, query
from textmill.warehouse.workspace import Workspace


def _side(columns: Columns, text: str, key: list[str], within: list[str]) -> dict[str, str]:
    found = [columns.find(name, "The key of `score.match`") for name in key]
    if len(found) > 1:
        found = [f"struct_pack({', '.join(found)})"]
    if not found and not (columns.has("_file") and columns.has("_row")):
        raise UserError(f"`score.match` needs a `key` that tells the rows of {columns.key} apart.")
    groups = (f"{columns.find(name, 'score.match.within')}::varchar" for name in within)
    return {
        "key": found[0] if found else "_file || ':' || _row",
        "text": columns.texts([text])[0],
        "within": " || ".join(["''", *(f"named('', {each})" for each in groups)]),
    }


def candidates_of(spec: Spec, columns: Columns) -> dict[str, str]:
    """SQL for each candidate's `key`, `text` and `within`."""
    assert spec.score and spec.score.match
    match, inherited = spec.score.match, spec.score.key
    key = match.key or (inherited if all(map(columns.has, inherited)) else [])
    return _side(columns, match.text or spec.scored_text[0], key, match.within)


def stage_sides(context: Context, workspace: Workspace, manifest: Manifest, rows: Columns) -> None:
    """Define `_rows` and `_candidates`. A row that is also a candidate has one `_hash` in both."""
    spec, scored = context.spec, context.selections["score.from"]
    assert spec.score and spec.score.match
    against = context.selections["score.match.against"]
    candidates = candidates_of(spec, against.bind(workspace, manifest, "_against"))
    own = _side(rows, spec.scored_text[0], spec.score.key, spec.score.match.within)
    # Two sources may well use the same ids.
    apart = scored.sql != against.sql and set(scored.sources).isdisjoint(against.sources)
    for name, view, side, salt in (
        ("_rows", "_score_from", own, ""),
        ("_candidates", "_against", candidates, "other" * apart),
    ):
        part = workspace.write(query("score/match_side", view=view, salt=literal(salt), **side))
        workspace.define(name, f"from {workspace.scan([part])}")
