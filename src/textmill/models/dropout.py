"""Dropout for CPUs, where drawing one random float for each value is a tenth of a step."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor, nn

_LEVELS = 1 << 16


def _drop(module: nn.Dropout, values: Tensor) -> Tensor:
    if not module.training or not module.p:
        return values
    # One 64-bit draw decides four values.
    count, dropped = values.numel(), round(module.p * _LEVELS)
    draws = torch.empty(-(-count // 4), dtype=torch.int64).random_(-(1 << 63), None)
    kept = draws.view(torch.int16)[:count].view(values.shape) >= dropped - _LEVELS // 2
    return values * kept.to(values.dtype).mul_(_LEVELS / max(_LEVELS - dropped, 1))


@contextmanager
def cheap_dropout(model: nn.Module) -> Iterator[None]:
    on_cpu = next(model.parameters()).device.type == "cpu"
    modules = [module for module in model.modules() if on_cpu and type(module) is nn.Dropout]
    for module in modules:
        vars(module)["forward"] = partial(_drop, module)
    try:
        yield
    finally:
        for module in modules:
            del vars(module)["forward"]
