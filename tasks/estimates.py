"""Rough time and disk for each step of a plan, from the data's size and the model's shape.

Nothing is tokenized or loaded, and a query is taken to keep all rows of its sources.
"""

import json
import time
from dataclasses import replace
from pathlib import Path

from textmill.progress import log
from textmill.tasks.base import model_origin
from textmill.tasks.context import Context
from textmill.tasks.ingest.changes import find_changes
from textmill.tasks.planner import Stage, Step
from textmill.tasks.train.recipe import choose_recipe
from textmill.warehouse.manifest import Manifest

_BYTES_PER_TOKEN, _USUAL_BYTES_PER_ROW = 4.5, 100
_INGESTED_BYTES_PER_SECOND, _TOKENIZED_BYTES_PER_SECOND = 100e6, 2e6
_PARQUET_SHARE, _DELIVERED_ROWS_PER_SECOND = 0.6, 50_000
# Products are three quarters of a step, and export runs about this many tokens in fp32.
_PRODUCT_SHARE, _EXPORT_TOKENS = 0.75, 90_000
_IMPORT_SECONDS, _TRACING_SECONDS = 6, 12
_BERT_BASE = {"hidden_size": 768, "num_hidden_layers": 12, "vocab_size": 30_522}


def with_estimates(context: Context, steps: list[Step]) -> list[Step]:
    if not steps:
        return []
    costs = _costs(context, context.store.read(), {step.stage for step in steps})
    return [
        replace(step, seconds=costs[step.stage][0], disk_bytes=int(costs[step.stage][1]))
        for step in steps
    ]


def _costs(
    context: Context, manifest: Manifest, due: set[Stage]
) -> dict[Stage, tuple[float, float]]:
    spec, unread, whole = context.spec, {}, {}
    for name in spec.sources:
        changes = find_changes(context, name, manifest)
        grown = sum(max(file.size - old.size, 0) for file, old in changes.edited)
        unread[name] = grown + sum(file.size for file in changes.new)
        whole[name] = unread[name] + sum(load.size for load in changes.stored.loads)

    def bytes_of(key: str, sizes: dict[str, int]) -> int:
        selection = context.selections.get(key)
        return sum(sizes[name] for name in selection.sources) if selection else 0

    shape = _BERT_BASE | _model_shape(context, manifest)
    width = shape["hidden_size"]
    layer_weights = 12 * width**2 * shape["num_hidden_layers"]
    model_bytes = 4 * (layer_weights + width * shape["vocab_size"])
    token_seconds = 2 * layer_weights / _operations_per_second() / _PRODUCT_SHARE

    labelled, passes = bytes_of("train.from", whole), 1.0
    if spec.train:
        recipe = choose_recipe(spec, max(labelled // _USUAL_BYTES_PER_ROW, 1), width)
        passes += 3 * recipe.steps / recipe.steps_per_epoch * (1 - spec.train.split.validation)
    to_score = bytes_of(
        "score.from", whole if "promote" in due or not manifest.published else unread
    )
    speedup = {"exact": 1, "high": 2, "fast": 4}[spec.export.fidelity]
    ingested = sum(unread.values())
    return {
        "ingest": (0.5 + ingested / _INGESTED_BYTES_PER_SECOND, _PARQUET_SHARE * ingested),
        "features": (_IMPORT_SECONDS + labelled / _TOKENIZED_BYTES_PER_SECOND, 2 * labelled),
        # A checkpoint has the weights, the best weights, and two moments of each.
        "train": (passes * labelled / _BYTES_PER_TOKEN * token_seconds, 4 * model_bytes),
        "export": (_TRACING_SECONDS + _EXPORT_TOKENS * token_seconds, 2.2 * model_bytes),
        "promote": (0, 0),
        "monitor": (1, 0),
        "deliver": (1 + to_score / _USUAL_BYTES_PER_ROW / _DELIVERED_ROWS_PER_SECOND, 0),
        "score": (1 + to_score / _BYTES_PER_TOKEN * token_seconds / speedup, 3 * to_score),
    }


def _model_shape(context: Context, manifest: Manifest) -> dict[str, int]:
    if not (origin := model_origin(context)):
        model = context.spec.model
        return {"hidden_size": model.width or 0, "num_hidden_layers": model.layers or 0}
    if manifest.live and context.has_folder(manifest.version(manifest.live).folder):
        folder: Path | None = context.store.folder / manifest.version(manifest.live).folder
    else:
        folder = origin.at_hand()
    if not folder:
        log.info("The model is not downloaded yet, so it is taken to be as large as BERT-base.")
        return {}
    config = json.loads((folder / "config.json").read_bytes())
    distilbert = {"dim": "hidden_size", "n_layers": "num_hidden_layers"}
    return {distilbert.get(key, key): value for key, value in config.items() if type(value) is int}


def _operations_per_second() -> float:
    import numpy as np

    matrix, fastest = np.ones((384, 384), np.float32), float("inf")
    for _ in range(10):
        start = time.perf_counter()
        matrix @ matrix
        fastest = min(fastest, time.perf_counter() - start)
    return 2 * 384**3 / fastest
