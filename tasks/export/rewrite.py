"""Passes that make the portable graph faster without changing what it computes."""

from functools import cache
from pathlib import Path

import numpy as np
import onnx_ir as ir

from textmill.models.folder import FP32, PORTABLE, graph_path
from textmill.tasks.export.graph import RUNTIME_DOMAIN, add_node, constant, operand, save

_TOKEN_BY_TOKEN = {
    "Add",
    "Div",
    "Erf",
    "Gelu",
    "LayerNormalization",
    "MatMul",
    "Mul",
    "Relu",
    "Tanh",
}


def tune(folder: Path, masks_only_padding: bool) -> None:
    """Make the folder's fp32 graph from its portable one."""
    model = ir.load(graph_path(folder, PORTABLE))
    if masks_only_padding:
        fuse_attention(model.graph)
    keep_first_token(model.graph)
    save(model, graph_path(folder, FP32))


def _chain(value: ir.Value, *op_types: str) -> list[ir.Node] | None:
    """The nodes that lead to `value` through first inputs, if they are of these types."""
    nodes = []
    for op_type in op_types:
        node = value.producer()
        if node is None or node.op_type != op_type:
            return None
        nodes.append(node)
        value = operand(node, 0)
    return nodes


def fuse_attention(graph: ir.Graph) -> None:
    """Replace each attention with one operator that has no mask.

    Engines never pad, so this holds for architectures whose mask hides padding and nothing else.
    """
    for node in list(graph):
        steps = ("Reshape", "Transpose", "MatMul", "Softmax", "Add", "Mul", "MatMul")
        if not (chain := _chain(node.outputs[0], *steps)):
            continue
        _, _, weighting, _, _, scaling, scores = chain
        sides = (operand(scores, 0), operand(scores, 1), operand(weighting, 1))
        splits = [found[1] for side in sides if (found := _chain(side, "Transpose", "Reshape"))]
        scale, shape = operand(scaling, 1).const_value, scores.outputs[0].shape
        if len(splits) < len(sides) or scale is None or shape is None:
            continue
        attributes = {"num_heads": shape[1], "scale": float(scale.numpy())}
        states = [operand(split, 0) for split in splits]
        fused = add_node(graph, "MultiHeadAttention", states, attributes, RUNTIME_DOMAIN)
        fused.shape, fused.type = node.outputs[0].shape, node.outputs[0].type
        node.outputs[0].replace_all_uses_with(fused)


def keep_first_token(graph: ir.Graph) -> None:
    """Where a head reads the first token only, compute only that token in the last layer."""

    @cache
    def first_token(value: ir.Value, above_attention: bool) -> ir.Value:
        node = value.producer()
        if node and node.op_type == "MultiHeadAttention" and not above_attention:
            inputs = [first_token(operand(node, 0), True), *node.inputs[1:]]
        elif node and _is_token_by_token(node) and not _is_needed_whole(value):
            inputs = [
                each
                if each is None or each.is_initializer()
                else first_token(each, above_attention)
                for each in node.inputs
            ]
        else:
            index = constant(graph, "first_token", np.array([0]))
            return _narrowed(add_node(graph, "Gather", [value, index], {"axis": 1}), value)
        copy = add_node(graph, node.op_type, inputs, dict(node.attributes), node.domain)
        return _narrowed(copy, value)

    for node in list(graph):
        if node.op_type == "Gather" and node.attributes.get_int("axis") == 1:
            states, index = operand(node, 0), operand(node, 1).const_value
            is_first = index is not None and index.shape == () and index.numpy() == 0
            if is_first and holds_tokens(states) and len(states.uses()) == 1:
                node.replace_input_with(0, first_token(states, False))


def _narrowed(first: ir.Value, whole: ir.Value) -> ir.Value:
    """With its shape stated, so that its products are found for int8."""
    if whole.shape is not None:
        first.shape, first.type = ir.Shape([whole.shape[0], "first", whole.shape[2]]), whole.type
    return first


def holds_tokens(value: ir.Value) -> bool:
    """Whether the value is known to be (rows, tokens, width)."""
    shape = value.shape
    return shape is not None and len(shape) == 3 and shape.is_dynamic(1) and shape.is_static(2)


def _is_token_by_token(node: ir.Node) -> bool:
    def is_weight(value: ir.Value) -> bool:
        ranks = (2,) if node.op_type == "MatMul" else (0, 1)
        return value.const_value is not None and len(value.const_value.shape) in ranks

    if node.op_type not in _TOKEN_BY_TOKEN:
        return False
    if node.op_type == "MatMul":
        return holds_tokens(operand(node, 0)) and is_weight(operand(node, 1))
    return all(each is None or is_weight(each) or holds_tokens(each) for each in node.inputs)


def _is_needed_whole(value: ir.Value) -> bool:
    """A layer's input also gives every token's keys and values."""
    return sum(node.op_type == "MatMul" for node in value.consumers()) > 1 and len(value.uses()) > 2
