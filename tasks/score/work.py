"""Turns staged texts into parts of outputs, in a run's own process or on a cluster's worker."""

import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa

from textmill.errors import TextmillError
from textmill.models.batch import Floats, TokenBatch
from textmill.models.cascade import outputs_of_rows
from textmill.models.choice import Candidates, open_fastest
from textmill.models.engine import Engine
from textmill.models.fidelity import LEAST_CHECK_ROWS
from textmill.models.folder import INEXACT, ON_GPU
from textmill.models.scorer import Scorer
from textmill.models.tokenizer import text_rows
from textmill.progress import Advance
from textmill.tally import Tally
from textmill.warehouse.database import Connection
from textmill.warehouse.manifest import Unchecked
from textmill.warehouse.queries import literal, query, read_parquet

_ROWS_TO_CHOOSE_ON = 2 * LEAST_CHECK_ROWS
# Rows of one length are few in a small chunk, and a GPU needs many.
_GPU_CHUNK_FACTOR = 8


@dataclass(frozen=True)
class Pending:
    """A staged file of distinct texts."""

    path: Path
    rows: int
    checked_from: str
    """The rows whose hash is this or higher are also run in fp32."""

    def read(self, connection: Connection, rows: range, at_once: int) -> pa.RecordBatchReader:
        sql = query(
            "score/pending_rows",
            pending=read_parquet([self.path]),
            checked_from=literal(self.checked_from),
            first=rows.start,
            last=rows.stop - 1,
        )
        return connection.sql(sql).to_arrow_reader(at_once)


@dataclass(frozen=True)
class Computed:
    outputs: pa.RecordBatch
    check: Tally | None
    overflowed: bool


class Computer:
    """A loaded model. Several threads may use it at once."""

    def __init__(
        self, scorer: Scorer, candidates: Candidates, pending: Pending, connection: Connection
    ) -> None:
        def sample() -> TokenBatch:
            rows = pending.read(connection, range(_ROWS_TO_CHOOSE_ON), _ROWS_TO_CHOOSE_ON)
            return scorer.tokenizer.tokens(text_rows(rows.read_all()))

        self._scorer, self._on_cpu = scorer, candidates.on_cpu
        self._open, self._one_thread = ExitStack(), threading.Lock()
        can_check = pending.rows >= LEAST_CHECK_ROWS
        self.engine = self._open.enter_context(
            open_fastest(scorer, candidates, sample if can_check else None)
        )

    def close(self) -> None:
        self._open.close()

    @cached_property
    def _exact(self) -> Engine:
        return self._open.enter_context(self._scorer.open_exact(self._on_cpu))

    def compute(
        self, connection: Connection, pending: Pending, rows: range, advance: Advance | None = None
    ) -> Iterator[Computed]:
        """The engine stays one chunk ahead, so that it works while we tokenize and write."""
        objective, running = self._scorer.objective, None
        grows = self.engine.name in ON_GPU and objective.outputs_per == "row"
        size = objective.rows_at_once * (_GPU_CHUNK_FACTOR if grows else 1)
        for chunk in pending.read(connection, rows, size):
            started = self._start(chunk, advance)
            if running:
                yield running()
            running = started
        if running:
            yield running()

    def _start(self, chunk: pa.RecordBatch, advance: Advance | None) -> Callable[[], Computed]:
        with self._one_thread:
            tokens = self._scorer.tokenizer.encode(texts := text_rows(chunk))
        wait = self.engine.start(batch := TokenBatch.from_arrow(tokens), advance)
        check = self._start_check(chunk, batch) if self.engine.name in INEXACT else None

        def finish() -> Computed:
            outputs, engines = wait()
            if overflowed := not np.isfinite(outputs).all():
                if self.engine.name not in ON_GPU or not check:
                    raise TextmillError("The model gives outputs that are not numbers.")
                outputs = np.zeros_like(outputs)
            extra = {
                "truncated": tokens["truncated"],
                "engine": pa.array(engines),
                "scored_at": pa.repeat(datetime.now(UTC), len(chunk)),
                "_text_hash": chunk["_text_hash"],
            }
            columns = self._scorer.objective.decode(outputs, batch, texts) | extra
            return Computed(pa.record_batch(columns), check and check(outputs), overflowed)

        return finish

    def _start_check(self, chunk: pa.RecordBatch, batch: TokenBatch) -> Callable[[Floats], Tally]:
        objective, chosen = self._scorer.objective, np.array(chunk["_checked"])
        # Every part has some evidence, whichever parts a killed run leaves.
        if not chosen.any():
            chosen[0] = True
        sample = batch.take(np.flatnonzero(chosen))
        with self._one_thread:
            wait = self._exact.start(sample)
        return lambda outputs: objective.compare(
            wait().outputs, outputs[outputs_of_rows(objective, batch, chosen)], sample
        )

    def write(
        self, connection: Connection, computed: Sequence[Computed], folder: Path
    ) -> Unchecked:
        path = folder / f"{uuid.uuid4().hex}.parquet"
        table = pa.Table.from_batches(each.outputs for each in computed)
        connection.register("_computed", table)
        rows = "select * replace (_text_hash::uuid as _text_hash) from _computed"
        connection.execute(
            query("write_part", rows=rows, path=literal(path), options="")
        ).fetchall()
        connection.unregister("_computed")
        check = sum((each.check for each in computed if each.check), Tally())
        return Unchecked(
            name=path.name,
            rows=len(table),
            engines=self.engine.names,
            check=check,
            overflowed=any(each.overflowed for each in computed),
        )
