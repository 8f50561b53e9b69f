"""What this machine can train and score on, and what is wrong with its set-up."""

import platform
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import metadata
from importlib.util import find_spec

from textmill.cores import usable_cores
from textmill.errors import TextmillError
from textmill.extras import MODULES
from textmill.models.gpu import CUDA, visible_gpus
from textmill.spec.load import PipelineFile

_INSTRUCTIONS = ("avx2", "avx_vnni", "avx512_vnni", "avx512_bf16", "amx_int8", "amx_bf16")
_GPU_SETUP = "`make install-gpu` mends that."


@dataclass(frozen=True)
class Finding:
    topic: str
    text: str

    @property
    def is_problem(self) -> bool:
        return self.topic == "problem"


def examine_machine() -> Iterator[Finding]:
    import torch

    gpus, capabilities = visible_gpus(), torch.cpu.get_capabilities()
    sets = ", ".join(name for name in _INSTRUCTIONS if capabilities.get(name)) or "none of note"
    yield Finding(
        "textmill", f"{metadata.version('textmill')} on Python {platform.python_version()}"
    )
    yield Finding("extras", ", ".join(n for n, m in MODULES.items() if find_spec(m)) or "none")
    yield Finding("cpu", f"{usable_cores()} usable cores, {platform.machine()}, with {sets}")
    yield Finding("gpus", ", ".join(gpu.name for gpu in gpus) or "NVIDIA's driver shows none")
    built = f"built for CUDA {torch.version.cuda}" if torch.version.cuda else "built for CPUs"
    yield Finding("torch", f"{torch.__version__}, {built}")
    if gpus and not torch.version.cuda:
        yield Finding(
            "problem", "This PyTorch has no CUDA, so it trains on the CPU. Install a CUDA build."
        )
    elif gpus and not torch.cuda.is_available():
        yield Finding(
            "problem", f"The driver is too old for CUDA {torch.version.cuda}. Upgrade it."
        )
    yield from _onnx_runtime(bool(gpus), torch.version.cuda)


def _onnx_runtime(has_gpu: bool, torch_cuda: str | None) -> Iterator[Finding]:
    found = {each.name for each in metadata.distributions()} & {"onnxruntime", "onnxruntime-gpu"}
    if len(found) > 1:
        both = "onnxruntime and onnxruntime-gpu are both installed, and overwrite each other."
        yield Finding("problem", f"{both} {_GPU_SETUP}")
    try:
        from onnxruntime import __version__, get_available_providers

        from textmill.models.sessions import starts_on_cuda
    except ImportError as error:
        yield Finding("problem", f"ONNX Runtime does not load ({error}). Install it again.")
        return
    providers = get_available_providers()
    yield Finding("onnx", f"{' and '.join(sorted(found))} {__version__}: {', '.join(providers)}")
    if CUDA in providers and not has_gpu:
        yield Finding("problem", "onnxruntime-gpu lists CUDA, but there is no GPU or no driver.")
    elif has_gpu and CUDA not in providers:
        yield Finding(
            "problem", f"This ONNX Runtime has no CUDA, so it scores on the CPU. {_GPU_SETUP}"
        )
    elif has_gpu and not starts_on_cuda():
        yield Finding(
            "problem",
            "ONNX Runtime cannot start CUDA. It takes its libraries from PyTorch, which has CUDA "
            f"{torch_cuda}: the two have to be built for one major version.",
        )


def examine_pipeline(file: PipelineFile) -> Iterator[Finding]:
    from textmill.warehouse.sharing import mount_of
    from textmill.warehouse.store import Store

    spec, root = file.spec, file.warehouse
    for name, section in {"train": spec.train, "score": spec.score}.items():
        elsewhere = name == "score" and spec.score and spec.score.cluster
        if section and section.device == "cuda" and not elsewhere and not visible_gpus():
            yield Finding("problem", f"{name}.device is cuda, so this machine cannot {name}.")
    free = shutil.disk_usage(next(each for each in (root, *root.parents) if each.exists())).free
    kind = mount_of(root).partition(" ")[0] or "an unknown file system"
    yield Finding("warehouse", f"{root}, on {kind}, with {free / 1e9:,.1f} GB free")
    try:
        (store := Store(root, spec.name)).require_working_locks()
        store.read()
    except (TextmillError, OSError) as error:
        yield Finding("problem", str(error))
