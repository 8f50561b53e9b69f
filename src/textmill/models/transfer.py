"""Moves a batch's arrays to the device."""

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor


def to_device(values: ArrayLike, device: torch.device) -> Tensor:
    """From pinned memory a copy only queues, so the next batch is made while the GPU works."""
    tensor = torch.as_tensor(np.require(values, requirements="W"))
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor
