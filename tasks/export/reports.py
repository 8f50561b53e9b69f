"""The figures of a model version, measured with the graph that ships."""

from collections import defaultdict

import numpy as np
import pyarrow as pa

from textmill.models.batch import TokenBatch
from textmill.models.scorer import Scorer
from textmill.models.tokenizer import text_rows
from textmill.progress import track
from textmill.tasks.features.labels import targets_of
from textmill.warehouse.manifest import Part, Weights
from textmill.warehouse.queries import literal
from textmill.warehouse.workspace import Workspace

_CHUNK_ROWS = 4096


def measure(
    workspace: Workspace, scorer: Scorer, engines: list[str], weights: Weights, version: int
) -> dict[str, list[Part]]:
    """Staged parts by view name."""
    tables: dict[str, list[pa.Table]] = defaultdict(list)
    training_set = weights.training_set
    with scorer.open_engine(engines) as engine:
        for split in ("validation", "test"):
            examples = workspace.scan(training_set.examples)
            rows = workspace.table(f"from {examples} where split = {literal(split)}")
            if not len(rows):
                continue
            with track(f"evaluate on {split}", len(rows)) as advance:
                chunks = (text_rows(chunk) for chunk in rows.to_batches(_CHUNK_ROWS))
                tokens = (TokenBatch.from_arrow(scorer.tokenizer.encode(each)) for each in chunks)
                outputs = np.concatenate([engine.run(batch, advance) for batch in tokens])
            targets = targets_of(rows["label"], training_set.labels)
            figures = {"rows": len(rows), **scorer.objective.metrics(outputs, targets)}
            found = {"metrics": _by_name(figures), **scorer.objective.breakdowns(outputs, targets)}
            for view, table in found.items():
                tables[view].append(_with(table, split=pa.scalar(split)))
    for epoch, figures in enumerate(weights.history):
        tables["training_log"].append(_with(_by_name(figures), epoch=pa.scalar(epoch, pa.int32())))
    number = pa.scalar(version, pa.int32())
    return {
        view: [workspace.write_table(_with(pa.concat_tables(pieces), version=number))]
        for view, pieces in tables.items()
    }


def _by_name(figures: dict[str, float]) -> pa.Table:
    schema = pa.schema({"metric": pa.string(), "value": pa.float64()})
    return pa.table([list(figures), list(figures.values())], schema=schema)


def _with(table: pa.Table, **columns: pa.Scalar) -> pa.Table:
    for name, value in columns.items():
        table = table.append_column(name, pa.repeat(value, len(table)))
    return table
