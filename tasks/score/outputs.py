"""Computes the outputs that a model version lacks, and commits them in chunks."""

import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa

from textmill.errors import TextmillError
from textmill.models.batch import TokenBatch
from textmill.models.engine import Engine
from textmill.models.scorer import Scorer
from textmill.models.tokenizer import text_rows
from textmill.progress import Advance, track
from textmill.warehouse.manifest import Part, Version
from textmill.warehouse.workspace import Workspace

# A crash costs the work since the last commit. Long runs commit less often, for fewer parts.
_LEAST_COMMIT_SECONDS, _COMMIT_SHARE_OF_RUN, _MOST_COMMIT_BYTES = 10.0, 0.05, 128 << 20


def unscored(workspace: Workspace, version: Version) -> str:
    """SQL for the rows of `_texts` that the version has no output for."""
    if not (stored := [*version.outputs, *version.unchecked]):
        return "from _texts"
    return f"from _texts anti join {workspace.scan(stored)} using (_text_hash)"


def stage_pending(workspace: Workspace, version: Version) -> Part:
    return workspace.write(f"select distinct on (_text_hash) * {unscored(workspace, version)}")


def compute(
    workspace: Workspace, scorer: Scorer, engine: Engine, version: int, pending: Part
) -> None:
    start = last_commit = time.monotonic()
    waiting: list[pa.RecordBatch] = []

    def commit() -> None:
        workspace.connection.register("_computed", pa.Table.from_batches(waiting))
        part = workspace.write("select * replace (_text_hash::uuid as _text_hash) from _computed")
        with workspace.commit() as manifest:
            manifest.version(version).unchecked.append(part)
        waiting.clear()

    with workspace.connection.cursor() as reader, track("score", pending.rows) as advance:
        rows = reader.sql(f"from {workspace.scan([pending])}")
        chunks = rows.to_arrow_reader(scorer.objective.rows_at_once)
        for finish in _overlapped(chunks, scorer, engine, advance):
            waiting.append(finish())
            now = time.monotonic()
            interval = max(_LEAST_COMMIT_SECONDS, _COMMIT_SHARE_OF_RUN * (now - start))
            if now - last_commit > interval or sum(b.nbytes for b in waiting) > _MOST_COMMIT_BYTES:
                commit()
                last_commit = now
    if waiting:
        commit()


def _overlapped(
    chunks: Iterator[pa.RecordBatch], scorer: Scorer, engine: Engine, advance: Advance
) -> Iterator[Callable[[], pa.RecordBatch]]:
    """Keep the engine one chunk ahead, so that it works while we tokenize and write."""
    running = None
    for chunk in chunks:
        started = _start(chunk, scorer, engine, advance)
        if running:
            yield running
        running = started
    if running:
        yield running


def _start(
    chunk: pa.RecordBatch, scorer: Scorer, engine: Engine, advance: Advance
) -> Callable[[], pa.RecordBatch]:
    tokens = scorer.tokenizer.encode(texts := text_rows(chunk))
    wait = engine.start(batch := TokenBatch.from_arrow(tokens), advance)

    def finish() -> pa.RecordBatch:
        outputs, engines = wait()
        if not np.isfinite(outputs).all():
            raise TextmillError("The model gives outputs that are not numbers.")
        extra = {
            "truncated": tokens["truncated"],
            "engine": pa.array(engines),
            "scored_at": pa.repeat(datetime.now(UTC), len(chunk)),
            "_text_hash": chunk["_text_hash"],
        }
        return pa.record_batch(scorer.objective.decode(outputs, batch, texts) | extra)

    return finish
