"""The fp16 graph, which a GPU host makes from the tuned fp32 graph when it first needs it."""

import warnings
from pathlib import Path

from textmill.errors import TextmillError
from textmill.files import replacing
from textmill.models.folder import CUDA_FP16, FP32, WEIGHTS_FILE, graph_path

# One ONNX file holds 2 GB.
_MOST_FP32_BYTES = 4e9


def fp16_graph(folder: Path) -> Path:
    if (path := graph_path(folder, CUDA_FP16)).exists():
        return path
    if (folder / WEIGHTS_FILE).stat().st_size > _MOST_FP32_BYTES:
        raise TextmillError("the model is too large for an fp16 graph")
    import onnx
    from onnxruntime.transformers.float16 import convert_float_to_float16

    # It warns of each weight that is too small for fp16. The fidelity check measures the harm.
    with warnings.catch_warnings(action="ignore"):
        # Inferring shapes would serialize the fp32 model, and export has stored them.
        fp32 = onnx.load(graph_path(folder, FP32))
        graph = convert_float_to_float16(fp32, keep_io_types=True, disable_shape_infer=True)
    with replacing(path) as draft:
        onnx.save(graph, draft, format="protobuf")
    return path
