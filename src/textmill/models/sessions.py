"""Loads graphs into ONNX Runtime."""

import sys
import threading
from contextlib import redirect_stdout, suppress
from functools import lru_cache
from pathlib import Path

import onnxruntime

from textmill.errors import TextmillError
from textmill.models.gpu import CPU, CUDA

# On a CPU the fused operator is several times slower than the two that it replaces.
_SLOWER_FUSIONS = ["SkipLayerNormFusion"]
_loading = threading.Lock()


def open_session(graph: Path, provider: str = CPU) -> onnxruntime.InferenceSession:
    """A single-threaded session, to be shared by one thread for each core."""
    if provider != CPU:
        # Kept in no cache, so that the GPU's memory is free once its engine is.
        return _new_session(graph, provider)
    with _loading:
        return _load(graph, graph.stat().st_ctime_ns if graph.exists() else 0)


def load_ahead(graphs: list[Path]) -> None:
    """On a core that has nothing else to do. Whoever opens a graph later gets its error."""

    def load() -> None:
        with suppress(TextmillError):
            for graph in graphs:
                open_session(graph)

    threading.Thread(target=load, name="textmill-loader").start()


# A model version's engines stay loaded, so that the next `predict` starts at once.
@lru_cache(maxsize=3)
def _load(graph: Path, _written_at: int) -> onnxruntime.InferenceSession:
    return _new_session(graph, CPU)


def _new_session(graph: Path, provider: str) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    # Batches come in hundreds of shapes, and a memory plan would be kept for each.
    options.enable_mem_pattern = False
    providers: list[object] = [CPU]
    if provider == CUDA:
        if CUDA not in onnxruntime.get_available_providers():
            raise TextmillError("this ONNX Runtime has no CUDA support")
        # CUDA and cuDNN come with PyTorch's packages.
        with redirect_stdout(sys.stderr):
            onnxruntime.preload_dlls()
        # TF32 has 10 bits, so an fp32 graph would not be exact.
        providers.insert(0, (CUDA, {"use_tf32": "0"}))
    slower = _SLOWER_FUSIONS if provider == CPU else []
    try:
        session = onnxruntime.InferenceSession(
            graph, options, providers, disabled_optimizers=slower, enable_fallback=False
        )
    except Exception as error:  # ONNX Runtime's errors have no base class of their own.
        raise TextmillError(f"Cannot load {graph}: {error}") from error
    # With no working GPU, ONNX Runtime falls back to the CPU and only logs it.
    if session.get_providers()[0] != provider:
        raise TextmillError("ONNX Runtime finds no working CUDA device")
    return session


def starts_on_cuda() -> bool:
    from onnxruntime.datasets import get_example

    with suppress(TextmillError):
        return bool(_new_session(Path(get_example("sigmoid.onnx")), CUDA))
    return False
