"""Measures the values that each matrix product of a graph sees on real rows."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx_ir as ir

from textmill.cores import usable_cores
from textmill.models import framing
from textmill.models.batch import Floats, Ints, TokenBatch
from textmill.models.folder import FP32, ModelInfo, graph_path
from textmill.models.onnx_engine import OnnxEngine
from textmill.progress import track
from textmill.tasks.export.graph import operand, save
from textmill.tasks.export.rewrite import holds_tokens

_TOKENS_PER_RUN = 256
_TAPPED = "calibration"


@dataclass(frozen=True)
class Activations:
    """One input of products, by channel. The extremes have a row for each group of texts."""

    lows: Floats
    highs: Floats
    mean: Floats
    variance: Floats
    tokens: int


def products(graph: ir.Graph) -> dict[str, list[ir.Node]]:
    """The products of all tokens with a weight matrix, by the name of their shared input."""
    found: dict[str, list[ir.Node]] = {}
    for node in graph:
        if node.op_type == "MatMul" and holds_tokens(states := operand(node, 0)):
            weight = operand(node, 1).const_value
            if weight is not None and len(weight.shape) == 2:
                found.setdefault(str(states.name), []).append(node)
    return found


def calibrate(folder: Path, rows: TokenBatch) -> dict[str, Activations]:
    model = ir.load(graph_path(folder, FP32))
    inputs = {name: operand(nodes[0], 0) for name, nodes in products(model.graph).items()}
    model.graph.outputs.extend(inputs.values())
    tapped = graph_path(folder, _TAPPED)
    save(model, tapped)
    rows = framing.split(rows, ModelInfo.read(folder).tokenization).batch
    groups = list(rows.same_length_groups(_TOKENS_PER_RUN))
    with OnnxEngine(folder, _TAPPED) as engine, ThreadPoolExecutor(usable_cores()) as threads:
        tapped.unlink()

        def measure(group: Ints) -> list[Floats]:
            _, *seen = engine.all_outputs(rows.take(group))
            flat = (values.reshape(-1, values.shape[-1]) for values in seen)
            return [
                np.stack(
                    [x.min(0), x.max(0), x.sum(0), np.square(x).sum(0), np.full_like(x[0], len(x))]
                )
                for x in flat
            ]

        measured = []
        with track("calibrate", len(rows)) as advance:
            for group, figures in zip(groups, threads.map(measure, groups), strict=True):
                measured.append(figures)
                advance(len(group))
    activations = {}
    for name, by_group in zip(inputs, zip(*measured, strict=True), strict=True):
        lows, highs, sums, squares, counts = np.stack(by_group, axis=1)
        tokens = int(counts[:, 0].sum())
        mean = sums.sum(0, dtype=np.float64) / tokens
        variance = np.maximum(squares.sum(0, dtype=np.float64) / tokens - mean**2, 0)
        activations[name] = Activations(lows, highs, mean, variance, tokens)
    return activations
