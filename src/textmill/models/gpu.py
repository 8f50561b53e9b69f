"""Asks NVIDIA's driver for its GPUs, which takes far less time than importing PyTorch."""

import ctypes
from dataclasses import dataclass
from functools import cache

from textmill.errors import UserError

CUDA, CPU = "CUDAExecutionProvider", "CPUExecutionProvider"


@dataclass(frozen=True)
class Gpu:
    name: str
    torch_device: str = "cuda"
    provider: str = CUDA


@cache
def visible_gpus() -> list[Gpu]:
    """Those that CUDA_VISIBLE_DEVICES leaves. Scoring uses the first."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return []
    count, device, name = ctypes.c_int(), ctypes.c_int(), ctypes.create_string_buffer(256)
    if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):
        return []
    gpus = []
    for index in range(count.value):
        driver.cuDeviceGet(ctypes.byref(device), index)
        driver.cuDeviceGetName(name, len(name), device)
        gpus.append(Gpu(name.value.decode()))
    return gpus


def gpu_for(device: str) -> Gpu | None:
    """For a value of `score.device`."""
    gpus = [] if device == "cpu" else visible_gpus()
    if device == "cuda" and not gpus:
        raise UserError(
            "score.device is cuda, but this machine has no working CUDA device. "
            "`textmill doctor` tells more."
        )
    return gpus[0] if gpus else None
