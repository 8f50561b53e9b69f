"""Loads graphs into ONNX Runtime."""

import threading
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import onnxruntime

from textmill.errors import TextmillError, UserError

CUDA, CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
# On a CPU the fused operator is several times slower than the two that it replaces.
_SLOWER_FUSIONS = ["SkipLayerNormFusion"]
_loading = threading.Lock()


def require_device(device: str) -> None:
    if device == "cuda" and CUDA not in onnxruntime.get_available_providers():
        raise UserError(
            "score.device is cuda, but this ONNX Runtime has no CUDA support. "
            "Replace the package onnxruntime with onnxruntime-gpu."
        )


def open_session(graph: Path, device: str = "cpu") -> onnxruntime.InferenceSession:
    """A single-threaded session, to be shared by one thread for each core."""
    require_device(device)
    with _loading:
        return _load(graph, device, graph.stat().st_ctime_ns if graph.exists() else 0)


def load_ahead(graphs: list[Path]) -> None:
    """On a core that has nothing else to do. Whoever opens a graph later gets its error."""

    def load() -> None:
        with suppress(TextmillError):
            for graph in graphs:
                open_session(graph)

    threading.Thread(target=load, name="textmill-loader").start()


# A model version's engines stay loaded, so that the next `predict` starts at once.
@lru_cache(maxsize=3)
def _load(graph: Path, device: str, _written_at: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    # Batches come in hundreds of shapes, and a memory plan would be kept for each.
    options.enable_mem_pattern = False
    providers = [CUDA, CPU] if device == "cuda" else [CPU]
    try:
        session = onnxruntime.InferenceSession(
            graph, options, providers, disabled_optimizers=_SLOWER_FUSIONS, enable_fallback=False
        )
    except Exception as error:  # ONNX Runtime's errors have no base class of their own.
        raise TextmillError(f"Cannot load {graph}: {error}") from error
    # With no working GPU, ONNX Runtime falls back to the CPU and only logs it.
    if session.get_providers()[0] != providers[0]:
        raise UserError("score.device is cuda, but ONNX Runtime finds no working CUDA device.")
    return session
