"""Static int8 for one input of matrix products, and the pass that puts it in a graph.

Each channel of the input gets its own step, and the weights take the inverse (SmoothQuant). How far
the steps follow the channels' ranges is chosen for each input, by the error that it predicts.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import onnx_ir as ir
from numpy.typing import NDArray

from textmill.models.batch import Floats, TokenBatch
from textmill.models.folder import FP32, INT8, graph_path
from textmill.tasks.export.calibrate import Activations, calibrate, products
from textmill.tasks.export.graph import RUNTIME_DOMAIN, add_node, constant, operand, save

_EXPONENTS = (0.4, 0.55, 0.7, 0.85, 1.0)
_HEADROOMS = (1.0, 1.25, 1.6)
# Centring each channel costs one more pass over the input, so it has to pay.
_CENTRING_HANDICAP = 1.3
_TOP, _LEAST_RANGE = 255, 1e-4


@dataclass(frozen=True)
class _Grid:
    """Channel `k` is stored as `round((x - centre[k]) / step[k]) + zero`, from 0 to 255."""

    step: Floats
    centre: Floats
    zero: int


@dataclass(frozen=True)
class Quantized:
    grid: _Grid
    weights: list[tuple[NDArray[np.int8], Floats, Floats]]
    """For each product: its weights, their scale by column, and what to add to its bias."""
    relative_error: float


def _grid(low: Floats, high: Floats, exponent: float, headroom: float, centred: bool) -> _Grid:
    centre = (low + high) / 2 if centred else np.zeros_like(low)
    # An input may be constant, as the first token is in a first layer.
    least = _LEAST_RANGE * max(float(np.abs(centre).max()), _LEAST_RANGE)
    low, high = np.minimum(low - centre, 0), np.maximum(high - centre, least)
    spread = high - low
    shape = np.maximum(spread, spread.max() * 1e-3) ** exponent
    # An input such as GELU's is bounded below, but its rare large values have no bound.
    below, above = -(low / shape).min(), (high / shape).max() * headroom
    below *= headroom if below > above / (2 * headroom) else 1
    unit = (below + above) / _TOP
    return _Grid(shape * unit, centre, round(below / unit))


def _weight_scales(weights: Floats) -> Floats:
    """The finest scale for each column at which no processor overflows.

    Without VNNI, x86 adds each two neighbouring products in 16 bits. With inputs of up to 255,
    that is safe while neighbours of one sign add up to 128 at most.
    """
    even = len(weights) // 2 * 2
    pairs = np.abs(weights[0:even:2] + weights[1:even:2]).max(axis=0, initial=0)
    return np.asarray(np.maximum(np.maximum(pairs, np.abs(weights).max(axis=0)), 1e-30) / 127)


def _predicted_error(grid: _Grid, weights: Floats, gains: Floats, seen: Activations) -> float:
    """The squared error of one token's outputs: from rounding, clipping, and rounded weights."""
    floor = grid.centre - grid.zero * grid.step
    over = np.maximum(seen.highs - (floor + _TOP * grid.step), 0) + np.maximum(floor - seen.lows, 0)
    input_error = grid.step**2 / 12 + np.square(over).sum(axis=0) / seen.tokens
    scales = _weight_scales(weights * grid.step[:, None].astype(np.float32))
    weight_error = np.square(scales).sum() / 12 * (seen.variance / grid.step**2).sum()
    return float(input_error @ gains + weight_error)


def quantize(matrices: list[Floats], seen: Activations) -> Quantized:
    joined = np.concatenate(matrices, axis=1)
    gains = np.square(joined).sum(axis=1)
    # Ranges from half of the rows, judged on all, show how much unseen rows will be clipped.
    low, high = seen.lows[::2].min(axis=0), seen.highs[::2].max(axis=0)
    errors = {
        choice: _predicted_error(_grid(low, high, *choice), joined, gains, seen)
        for choice in product(_EXPONENTS, _HEADROOMS, (False, True))
    }
    best = min(errors, key=lambda choice: errors[choice] * (_CENTRING_HANDICAP if choice[2] else 1))
    grid = _grid(seen.lows.min(axis=0), seen.highs.max(axis=0), *best)
    weights: list[tuple[NDArray[np.int8], Floats, Floats]] = []
    for matrix in matrices:
        smoothed = matrix * grid.step[:, None].astype(np.float32)
        scales = _weight_scales(smoothed)
        rounded = np.rint(smoothed / scales)
        # The bias takes the centres, and makes the mean token's outputs exact.
        correction = seen.mean @ matrix - ((seen.mean - grid.centre) / grid.step) @ rounded * scales
        weights.append((rounded.astype(np.int8), scales, correction))
    return Quantized(grid, weights, errors[best] / max(float(seen.variance @ gains), 1e-30))


def quantize_all(folder: Path, rows: TokenBatch) -> dict[str, Quantized]:
    """Each input of products in the folder's fp32 graph, calibrated on these rows."""
    graph, activations = ir.load(graph_path(folder, FP32)).graph, calibrate(folder, rows)
    return {
        name: quantize([_array(operand(node, 1)) for node in nodes], activations[name])
        for name, nodes in products(graph).items()
    }


def _array(value: ir.Value) -> Floats:
    assert value.const_value is not None
    return value.const_value.numpy()


def write_int8(folder: Path, chosen: Mapping[str, Quantized]) -> Path:
    model = ir.load(graph_path(folder, FP32))
    _apply(model.graph, chosen)
    save(model, path := graph_path(folder, INT8))
    return path


def _apply(graph: ir.Graph, chosen: Mapping[str, Quantized]) -> None:
    """Replace the chosen products with int8 ones."""
    one = constant(graph, "int8.one", np.float32(1))
    for name, nodes in products(graph).items():
        if name not in chosen:
            continue
        grid = chosen[name].grid

        def floats(suffix: str, values: Floats, name: str = name) -> ir.Value:
            return constant(graph, f"{name}.{suffix}", values.astype(np.float32))

        zero = constant(graph, f"{name}.zero", np.uint8(grid.zero))
        steps = add_node(graph, "Mul", [operand(nodes[0], 0), floats("per_step", 1 / grid.step)])
        if grid.centre.any():
            steps = add_node(graph, "Sub", [steps, floats("centre", grid.centre / grid.step)])
        states = add_node(graph, "QuantizeLinear", [steps, one, zero])
        for index, (node, quantized) in enumerate(zip(nodes, chosen[name].weights, strict=True)):
            matrix, scales, correction = quantized
            output, bias = _with_bias(node)
            weights = constant(graph, f"{name}.{index}.weights", matrix)
            scale, offset = (
                floats(f"{index}.scale", scales),
                floats(f"{index}.bias", bias + correction),
            )
            inputs = [states, weights, one, scale, zero, None, offset]
            product_ = add_node(graph, "MatMulIntegerToFloat", inputs, domain=RUNTIME_DOMAIN)
            product_.shape, product_.type = output.shape, output.type
            output.replace_all_uses_with(product_, replace_graph_outputs=True)


def _with_bias(node: ir.Node) -> tuple[ir.Value, Floats]:
    """The product's output after its bias, and that bias."""
    output, columns = node.outputs[0], _array(operand(node, 1)).shape[1]
    if len(users := output.consumers()) == 1 and users[0].op_type == "Add":
        bias = operand(users[0], 1)
        if bias.const_value is not None and bias.const_value.shape == (columns,):
            return users[0].outputs[0], _array(bias)
    return output, np.zeros(columns, np.float32)
