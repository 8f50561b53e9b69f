"""Where a training runs, and in which precision."""

import torch

from textmill.errors import UserError


def pick_device(wanted: str) -> torch.device:
    if wanted == "cpu":
        return torch.device("cpu")
    if torch.cuda.is_available():
        return torch.device("cuda")
    if wanted == "cuda":
        raise UserError("train.device is cuda, but PyTorch finds no working CUDA device.")
    return torch.device("cpu")


def has_bf16(device: torch.device) -> bool:
    """Whether bf16 runs on its own instructions. Emulated, it is far slower than fp32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))
