"""Each row's most similar candidates. Only pairs with something new in them are compared."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from textmill.fingerprint import fingerprint
from textmill.models.batch import Floats, Ints
from textmill.models.objectives.embed.outputs import unit
from textmill.progress import track
from textmill.spec.scoring import Match
from textmill.warehouse.manifest import Matches
from textmill.warehouse.queries import query, read_parquet
from textmill.warehouse.workspace import Workspace

_ROWS_AT_ONCE, _CANDIDATES_AT_ONCE = 1024, 8192
_PAIRS = pa.schema(
    {"_hash": pa.string(), "_candidate_hash": pa.string(), "similarity": pa.float32()}
)
_KEPT = "select _hash::uuid as _hash, _candidate_hash::uuid as _candidate_hash, similarity from"


@dataclass(frozen=True)
class _Side:
    """In the order of `groups`. The vectors are in a file, so that any number fits."""

    hashes: pa.Array
    identities: Ints
    groups: Ints
    vectors: Floats


def update_matches(
    workspace: Workspace, match: Match, version: int, before: Matches | None
) -> Matches:
    """From the views `_rows` and `_candidates`, and `_outputs` with their embeddings."""
    settings = fingerprint(version, match.top, match.min_similarity)
    searches, pairs = [("_rows", "_candidates")], []
    if before and before.settings == settings:
        old = workspace.scan([before.pairs])
        settled = query("score/settled_rows", rows=workspace.scan([before.rows]), pairs=old)
        workspace.connection.execute(f"create or replace table _settled as {settled}")
        new = f"_candidates anti join {workspace.scan([before.candidates])} using (_hash)"
        searches = [
            ("_rows anti join _settled using (_hash)", "_candidates"),
            ("_rows semi join _settled using (_hash)", new),
        ]
        pairs = [f"{_KEPT} {old} semi join _settled using (_hash)"]
    for sides in searches:
        path = workspace.new_path()
        with pq.ParquetWriter(path, _PAIRS) as writer:
            if all(workspace.rows(f"from {each} limit 1") for each in sides):
                rows, candidates = (_load(workspace, each) for each in sides)
                for batch in _nearest(rows, candidates, match.top):
                    writer.write(batch)
        pairs.append(f"{_KEPT} {read_parquet([path])}")
    ranked = query(
        "score/matches", pairs=" union all ".join(pairs), least=match.min_similarity, top=match.top
    )
    return Matches(
        settings=settings,
        pairs=workspace.write(ranked),
        rows=workspace.write("select _hash from _rows"),
        candidates=workspace.write("select _hash from _candidates"),
    )


def _load(workspace: Workspace, side: str) -> _Side:
    rows = workspace.connection.sql(
        f"select _hash::varchar, _identity, _group, embedding from (from {side}) "
        "join _outputs using (_text_hash) order by _group, _hash"
    )
    path, described = workspace.new_path().with_suffix(".vectors"), []
    with path.open("wb") as file:
        for batch in rows.to_arrow_reader(_CANDIDATES_AT_ONCE):
            file.write(unit(batch[3].flatten().to_numpy().reshape(len(batch), -1)).tobytes())
            described.append(batch.select([0, 1, 2]))
    hashes, identities, groups = pa.Table.from_batches(described).columns
    vectors = np.memmap(path, np.float32, "r").reshape(len(hashes), -1)
    return _Side(hashes.combine_chunks(), identities.to_numpy(), groups.to_numpy(), vectors)


def _nearest(rows: _Side, candidates: _Side, top: int) -> Iterator[pa.RecordBatch]:
    with track("match", len(rows.groups)) as advance:
        for start in range(0, len(rows.groups), _ROWS_AT_ONCE):
            block = slice(start, start + _ROWS_AT_ONCE)
            cosines, places = _best_of_block(rows, block, candidates, top)
            row, rank = np.nonzero(np.isfinite(cosines))
            found = rows.hashes.take(start + row), candidates.hashes.take(places[row, rank])
            yield pa.record_batch([*found, cosines[row, rank].clip(-1, 1)], _PAIRS)
            advance(len(cosines))


def _best_of_block(rows: _Side, block: slice, candidates: _Side, top: int) -> tuple[Floats, Ints]:
    groups, identities = rows.groups[block, None], rows.identities[block, None]
    best, places = np.zeros((len(groups), 0), np.float32), np.zeros((len(groups), 0), np.int64)
    first = int(np.searchsorted(candidates.groups, groups[0, 0]))
    end = int(np.searchsorted(candidates.groups, groups[-1, 0], side="right"))
    for start in range(first, end, _CANDIDATES_AT_ONCE):
        some = slice(start, min(start + _CANDIDATES_AT_ONCE, end))
        cosines = np.asarray(rows.vectors[block] @ candidates.vectors[some].T)
        cosines[
            (groups != candidates.groups[some]) | (identities == candidates.identities[some])
        ] = -np.inf
        chosen = _largest(cosines, top)
        best = np.hstack([best, np.take_along_axis(cosines, chosen, 1)])
        places, kept = np.hstack([places, start + chosen]), _largest(best, top)
        best, places = np.take_along_axis(best, kept, 1), np.take_along_axis(places, kept, 1)
    return best, places


def _largest(values: Floats, count: int) -> Ints:
    if count == 1:
        return np.asarray(values.argmax(axis=1, keepdims=True))
    count = min(count, values.shape[1])
    return np.argpartition(values, -count, axis=1)[:, -count:]
