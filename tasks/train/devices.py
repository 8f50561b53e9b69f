"""Where a training runs, and in which precision."""

import torch

from textmill.errors import UserError
from textmill.spec.training import Train


def pick_device(wanted: str, index: int = 0) -> torch.device:
    if wanted == "cpu" or (wanted == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    _require_gpus(index + 1)
    torch.cuda.set_device(index)
    return torch.device("cuda", index)


def count_processes(settings: Train) -> int:
    """`auto` makes do with the GPUs that there are, so that one file runs everywhere."""
    if settings.method == "probe":
        return 1
    if settings.device == "auto":
        return max(1, min(settings.devices, torch.cuda.device_count()))
    if settings.device == "cuda":
        _require_gpus(settings.devices)
    return settings.devices


def _require_gpus(count: int) -> None:
    if (found := torch.cuda.device_count() if torch.cuda.is_available() else 0) < count:
        raise UserError(
            f"Training needs {count} CUDA device{'s' * (count > 1)}, but PyTorch finds {found} "
            "that work. `textmill doctor` tells more."
        )


def precision_for(device: torch.device) -> torch.dtype:
    """One that runs on its own instructions. Emulated, it is far slower than fp32."""
    if device.type == "cuda":
        if torch.cuda.is_bf16_supported(including_emulation=False):
            return torch.bfloat16
        return (
            torch.float16 if torch.cuda.get_device_capability(device) >= (7, 0) else torch.float32
        )
    capabilities = torch.cpu.get_capabilities()
    has_bf16 = capabilities.get("avx512_bf16") or capabilities.get("amx_bf16")
    return torch.bfloat16 if has_bf16 else torch.float32


def name_of(precision: torch.dtype) -> str:
    return {torch.bfloat16: "bf16", torch.float16: "fp16", torch.float32: "fp32"}[precision]


def precision_name(wanted: str) -> str:
    """On the device that this machine would take, if it has one."""
    return name_of(precision_for(pick_device("cpu" if wanted == "cpu" else "auto")))
