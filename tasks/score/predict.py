"""Tries the live model on a few texts, and stores nothing."""

import threading
from collections.abc import Sequence
from contextlib import closing

import numpy as np
import pyarrow as pa

from textmill.errors import UserError
from textmill.models.backends import Row
from textmill.models.batch import TokenBatch
from textmill.models.explanation import weigh_words
from textmill.models.scorer import Scorer
from textmill.models.tokenizer import text_rows
from textmill.tasks.context import Context
from textmill.tasks.score.unsure import unsure_below
from textmill.warehouse.database import connect
from textmill.warehouse.queries import query

Text = str | None


class Predictor:
    """The live model, loaded. Threads take turns."""

    def __init__(self, context: Context) -> None:
        manifest = context.store.read()
        if manifest.live is None:
            raise UserError("There is no live model yet. Run `textmill run` first.")
        self.version = version = manifest.version(manifest.live)
        self._scorer = Scorer(context.store.folder / version.folder)
        self._engines = context.engines_of(version)
        self.inputs = ["text", "text_pair"][: len(version.text_columns)]
        self._connection, self._turn = connect(), threading.Lock()
        self._connection.execute(query("macros"))
        self._unsure_below = unsure_below(context, self._connection, [version]).get(version.version)
        self._engine = self._scorer.open_engine(self._engines)

    def close(self) -> None:
        self._engine.close()
        self._connection.close()

    def predict(self, inputs: pa.Table, explain: bool = False) -> pa.Table:
        """`inputs` has the columns of that name."""
        with self._turn:
            texts, size = inputs.select(self.inputs), self._scorer.objective.rows_at_once
            starts = range(0, max(len(texts), 1), size)
            return pa.concat_tables(
                self._predict(texts.slice(start, size), explain) for start in starts
            )

    def _predict(self, inputs: pa.Table, explain: bool) -> pa.Table:
        scorer = self._scorer
        self._connection.register("_inputs", inputs)
        found = self._connection.sql(
            f"select text_hash({', '.join(self.inputs)}) is not null from _inputs"
        )
        usable = np.array([each for (each,) in found.fetchall()], bool)
        # One more row gives the columns their types when no text is usable.
        scored: list[Row] = text_rows(inputs.filter(usable)) or [("a",) * len(self.inputs)]
        tokens = scorer.tokenizer.encode(scored)
        answers = self._engine.start(batch := TokenBatch.from_arrow(tokens))()
        outputs = scorer.objective.decode(answers.outputs, batch, scored)
        status = np.full(len(scored), "ok", object)
        if self._unsure_below is not None:
            status[outputs["confidence"].to_numpy() < np.float32(self._unsure_below)] = "unsure"
        if explain:
            with scorer.open_exact(self._engines) as exact:
                outputs["words"] = weigh_words(scorer, exact, scored, answers.outputs)
        places = pa.array(np.cumsum(usable) - 1, pa.int64(), mask=~usable)
        return pa.table(
            {
                **dict(zip(self.inputs, inputs.columns, strict=True)),
                **{name: values.take(places) for name, values in outputs.items()},
                "status": pa.array(status, pa.string()).take(places).fill_null("empty"),
                "truncated": tokens["truncated"].take(places).fill_null(False),
                "model_version": pa.repeat(
                    pa.scalar(self.version.version, pa.int32()), len(inputs)
                ),
                "engine": pa.array(answers.engines).take(places),
            }
        )


def predict(
    context: Context, texts: Sequence[Text | Sequence[Text]], explain: bool = False
) -> pa.Table:
    with closing(Predictor(context)) as predictor:
        rows = [_as_row(text, len(predictor.inputs)) for text in texts]
        columns = [
            pa.array([row[i] for row in rows], pa.string()) for i in range(len(predictor.inputs))
        ]
        return predictor.predict(pa.table(columns, predictor.inputs), explain)


def _as_row(text: Text | Sequence[Text], width: int) -> tuple[Text, ...]:
    row = tuple(text) if isinstance(text, list | tuple) else (text,)
    if len(row) != width or not all(each is None or isinstance(each, str) for each in row):
        wanted = "pairs of texts" if width == 2 else "single texts"
        raise UserError(f"This model takes {wanted}, but was given {text!r:.80}.")
    return row
