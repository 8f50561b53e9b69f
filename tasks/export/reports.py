"""The figures of a model version, measured with the graph that ships."""

from collections import defaultdict
from functools import partial

import pyarrow as pa

from textmill.models.engine import Engine
from textmill.models.examples import Examples
from textmill.models.scorer import Scorer
from textmill.progress import track
from textmill.warehouse.manifest import Part
from textmill.warehouse.workspace import Workspace


def measure(
    workspace: Workspace,
    scorer: Scorer,
    engine: Engine,
    held_out: dict[str, Examples],
    history: list[dict[str, float]],
    version: int,
) -> dict[str, list[Part]]:
    """Staged parts by view name."""
    tables: dict[str, list[pa.Table]] = defaultdict(list)
    for split, examples in held_out.items():
        with track(f"evaluate on {split}", len(examples)) as advance:
            found = scorer.objective.evaluate(partial(engine.run, advance=advance), examples)
        views = {"metrics": _by_name({"rows": len(examples), **found.metrics}), **found.views}
        for view, table in views.items():
            tables[view].append(_with(table, split=pa.scalar(split)))
    for figures in map(dict, history):
        when = {name: pa.scalar(int(figures.pop(name)), pa.int32()) for name in ("epoch", "step")}
        tables["training_log"].append(_with(_by_name(figures), **when))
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
