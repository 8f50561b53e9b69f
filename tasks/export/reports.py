"""The figures of a model version, measured with the graph that ships."""

from collections import defaultdict
from functools import partial
from typing import cast
from uuid import UUID

import pyarrow as pa

from textmill.models.engine import Engine
from textmill.models.examples import Examples
from textmill.models.objectives.main_metric import MainMetric
from textmill.models.scorer import Scorer
from textmill.progress import track
from textmill.warehouse.manifest import Part, Weights
from textmill.warehouse.workspace import Workspace


def measure(
    workspace: Workspace,
    scorer: Scorer,
    engine: Engine,
    held_out: dict[str, Examples],
    weights: Weights,
    version: int,
) -> dict[str, list[Part]]:
    """Staged parts by view name."""
    tables: dict[str, list[pa.Table]] = defaultdict(list)
    for split, examples in held_out.items():
        with track(f"evaluate on {split}", len(examples)) as advance:
            found = scorer.objective.evaluate(partial(engine.run, advance=advance), examples)
        views = {"metrics": _with_interval({"rows": len(examples), **found.metrics}, found.main)}
        views |= found.details()
        if "held_out" in views:
            hashes = [
                UUID(each).bytes
                for each in cast(pa.ChunkedArray, examples.inputs[0].keys).to_pylist()
            ]
            views["held_out"] = views["held_out"].append_column(
                "text_hash", pa.array(hashes, pa.uuid())
            )
        for view, table in views.items():
            tables[view].append(_with(table, split=pa.scalar(split)))
    for evaluation in weights.history:
        when = {name: pa.scalar(int(evaluation[name]), pa.int32()) for name in ("epoch", "step")}
        figures = {name: value for name, value in evaluation.items() if name not in when}
        tables["training_log"].append(_with(_by_name(figures), **when))
    for view, rows in weights.tables.items():
        tables[view].append(pa.Table.from_pylist(rows))
    number = pa.scalar(version, pa.int32())
    return {
        view: [workspace.write_table(_with(pa.concat_tables(pieces), version=number))]
        for view, pieces in tables.items()
    }


def _with_interval(figures: dict[str, float], main: MainMetric | None) -> pa.Table:
    table = _by_name(figures)
    intervals = {main.name: main.interval()} if main and main.name in figures else {}
    for end, column in enumerate(("low", "high")):
        cells = [intervals[name][end] if name in intervals else None for name in figures]
        table = table.append_column(column, pa.array(cells, pa.float64()))
    return table


def _by_name(figures: dict[str, float]) -> pa.Table:
    schema = pa.schema({"metric": pa.string(), "value": pa.float64()})
    return pa.table([list(figures), list(figures.values())], schema=schema)


def _with(table: pa.Table, **columns: pa.Scalar) -> pa.Table:
    for name, value in columns.items():
        table = table.append_column(name, pa.repeat(value, len(table)))
    return table
