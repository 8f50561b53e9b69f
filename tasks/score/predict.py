"""Tries the live model on a few texts, and stores nothing."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from textmill.errors import UserError
from textmill.models.backends import Row
from textmill.models.batch import TokenBatch
from textmill.models.scorer import Scorer
from textmill.tasks.context import Context
from textmill.warehouse.database import connect
from textmill.warehouse.queries import query

Text = str | None


def predict(context: Context, texts: Sequence[Text | Sequence[Text]]) -> pa.Table:
    manifest = context.store.read()
    if manifest.live is None:
        raise UserError("There is no live model yet. Run `textmill run` first.")
    version = manifest.version(manifest.live)
    scorer = Scorer(context.store.folder / version.folder)
    rows = [_as_row(text, len(version.text_columns)) for text in texts]
    names = ["text", "text_pair"] if scorer.tokenizer.rules.pairs else ["text"]
    inputs = {name: pa.array([row[i] for row in rows], pa.string()) for i, name in enumerate(names)}
    with connect() as connection:
        connection.execute(query("macros"))
        connection.register("_inputs", pa.table(inputs))
        found = connection.sql(f"select text_hash({', '.join(names)}) is not null from _inputs")
        usable = np.array([each for (each,) in found.fetchall()], bool)

    # One more row gives the columns their types when no text is usable.
    scored: list[Row] = [tuple(map(str, rows[i])) for i in np.flatnonzero(usable)]
    tokens = scorer.tokenizer.encode(scored := scored or [("a",) * len(names)])
    with scorer.open_engine(context.engines_of(version)) as engine:
        batch = TokenBatch.from_arrow(tokens)
        answers = engine.start(batch)()
    outputs = scorer.objective.decode(answers.outputs, batch, scored)
    places = pa.array(np.cumsum(usable) - 1, pa.int64(), mask=~usable)
    return pa.table(
        {
            **inputs,
            **{name: values.take(places) for name, values in outputs.items()},
            "status": pa.array(np.where(usable, "ok", "empty"), pa.string()),
            "truncated": tokens["truncated"].take(places).fill_null(False),
            "model_version": pa.repeat(pa.scalar(version.version, pa.int32()), len(rows)),
            "engine": pa.array(answers.engines).take(places),
        }
    )


def _as_row(text: Text | Sequence[Text], width: int) -> tuple[Text, ...]:
    row = tuple(text) if isinstance(text, list | tuple) else (text,)
    if len(row) != width or not all(each is None or isinstance(each, str) for each in row):
        wanted = "pairs of texts" if width == 2 else "single texts"
        raise UserError(f"This model takes {wanted}, but was given {text!r:.80}.")
    return row
