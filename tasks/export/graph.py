"""Small edits to an ONNX graph, which the passes share."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir
from onnx_ir.passes.common import NameFixPass, RemoveUnusedNodesPass, TopologicalSortPass

from textmill.files import replacing

RUNTIME_DOMAIN = "com.microsoft"


def constant(graph: ir.Graph, name: str, values: Any) -> ir.Value:
    if name not in graph.initializers:
        tensor = ir.tensor(np.asarray(values), name=name)
        graph.register_initializer(ir.val(name, const_value=tensor))
    return graph.initializers[name]


def add_node(
    graph: ir.Graph,
    op_type: str,
    inputs: Sequence[ir.Value | None],
    attributes: Mapping[str, Any] | None = None,
    domain: str = "",
) -> ir.Value:
    """Append a node and return its output. `save` puts it in its place."""
    node = ir.node(op_type, inputs, attributes, domain=domain)
    graph.append(node)
    graph.opset_imports.setdefault(domain, 1)
    return node.outputs[0]


def operand(node: ir.Node, index: int) -> ir.Value:
    value = node.inputs[index]
    assert value is not None
    return value


def save(model: ir.Model, path: Path) -> None:
    """Weights that were not changed stay in the portable graph's data file."""
    for tidy in (TopologicalSortPass(), RemoveUnusedNodesPass(), NameFixPass()):
        tidy(model)
    with replacing(path) as draft:
        ir.save(model, draft, format="protobuf")
