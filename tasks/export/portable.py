"""The graph that any ONNX runtime can run: standard operators, padded inputs."""

import io
import logging
import warnings
from contextlib import redirect_stderr
from pathlib import Path

import onnx_ir as ir
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from torch import Tensor, nn

from textmill.errors import TextmillError
from textmill.models.batch import TokenBatch
from textmill.models.folder import PORTABLE, WEIGHTS_FILE, graph_path
from textmill.models.network import Network
from textmill.models.packed import has_fast_path
from textmill.tasks.export import rewrite

_OPSET = 20


class NoGraphError(TextmillError):
    pass


def export_graphs(network: Network, example: TokenBatch, folder: Path) -> None:
    """The portable graph and the tuned one. `example` needs rows of different lengths."""
    usual_attention = network.model.config._attn_implementation
    # Written out in plain operators, attention has one shape for the graph passes to find.
    network.model.set_attn_implementation("eager")
    try:
        trace(network, network.inputs(example), network.output_name, folder)
    finally:
        network.model.set_attn_implementation(usual_attention)
    rewrite.tune(folder, has_fast_path(network.model))


def trace(module: nn.Module, inputs: dict[str, Tensor], output_name: str, folder: Path) -> Path:
    dynamic, path = torch.export.Dim.DYNAMIC, graph_path(folder, PORTABLE)
    exporter_log = logging.getLogger("torch.onnx")
    usual_level = exporter_log.level
    exporter_log.setLevel(logging.ERROR)
    try:
        # A failed trace prints the whole graph so far.
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            program = torch.onnx.export(
                module,
                tuple(inputs.values()),
                input_names=list(inputs),
                output_names=[output_name],
                dynamic_shapes=[{0: dynamic, 1: dynamic}] * len(inputs),
                opset_version=_OPSET,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise NoGraphError(f"PyTorch cannot export this architecture to ONNX ({cause}).") from error
    finally:
        exporter_log.setLevel(usual_level)
    assert program
    # The metadata holds stack traces, with this machine's paths.
    model = ClearMetadataAndDocStringPass()(program.model).model
    ir.save(model, path, external_data=WEIGHTS_FILE)
    return path
