"""Runs a stored model version on labelled rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import pyarrow as pa

from textmill.models.batch import TokenBatch
from textmill.models.engine import Engine
from textmill.models.examples import Examples, Features
from textmill.models.objectives.objective import Evaluation
from textmill.models.scorer import Scorer
from textmill.models.tokenizer import text_rows
from textmill.progress import track
from textmill.tasks.context import Context
from textmill.tasks.features.labelled import inputs_of
from textmill.warehouse.manifest import Version
from textmill.warehouse.workspace import Workspace

_ROWS_AT_ONCE = 4096


def trained_keys(workspace: Workspace, *versions: Version) -> str:
    """SQL for the `text_key` of each row that any of these versions trained on."""
    if not (known := [part for version in versions for part in version.known]):
        return "select null::uuid as text_key where false"
    return f"select text_key from {workspace.scan(known)} where split = 'train'"


@contextmanager
def _opened(context: Context, version: Version) -> Iterator[tuple[Scorer, Engine]]:
    scorer = Scorer(context.store.folder / version.folder)
    with scorer.open_engine(context.engines_of(version)) as engine:
        yield scorer, engine


def measure(context: Context, version: Version, rows: pa.Table) -> Evaluation:
    """`rows` has the columns of an example."""
    with _opened(context, version) as (scorer, engine):
        inputs = [_features(scorer, rows, each.split(", ")) for each in inputs_of(context)]
        examples = Examples(inputs, rows["label"].to_pylist())
        with track(f"evaluate version {version.version}", len(rows)) as advance:
            return scorer.objective.evaluate(partial(engine.run, advance=advance), examples)


def _features(scorer: Scorer, rows: pa.Table, columns: list[str]) -> Features:
    encode = scorer.tokenizer.encode_examples
    texts = rows.select(columns).rename_columns(["text", "text_pair"][: len(columns)])
    batches = [
        TokenBatch.from_arrow(encode(text_rows(each))) for each in texts.to_batches(_ROWS_AT_ONCE)
    ]
    return replace(Features.of(TokenBatch.concat(batches)), keys=texts["text"])


def answers(context: Context, version: Version, rows: pa.Table) -> pa.Table:
    with _opened(context, version) as (scorer, engine):
        return scorer.outputs(engine, text_rows(rows))
