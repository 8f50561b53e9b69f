"""Quicker forms of three kinds of layer, for training on a CPU."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from transformers import PreTrainedModel

from textmill.models.network import Network, with_forwards

_LEVELS = 1 << 16


def _drop(layer: nn.Dropout, values: Tensor) -> Tensor:
    """One 64-bit draw decides four values. A random float for each is a tenth of a step."""
    if not layer.training or not layer.p:
        return values
    count, dropped = values.numel(), round(layer.p * _LEVELS)
    draws = torch.empty(-(-count // 4), dtype=torch.int64).random_(-(1 << 63), None)
    kept = draws.view(torch.int16)[:count].view(values.shape) >= dropped - _LEVELS // 2
    return values * kept.to(values.dtype).mul_(_LEVELS / max(_LEVELS - dropped, 1))


class _Bf16Product(torch.autograd.Function):
    """Autocast takes new memory for each weight's copy and gradient, which is a third of a step."""

    @staticmethod
    def forward(context: Any, values: Tensor, weight: Tensor, bias: Tensor, room: Tensor) -> Tensor:
        context.save_for_backward(values)
        context.weight, context.room = weight, room
        return functional.linear(values, weight.bfloat16(), bias.bfloat16())

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (gradient,), (values,), weight = gradients, context.saved_tensors, context.weight
        rows = gradient.flatten(0, -2)
        of_weight = rows.T @ values.flatten(0, -2)
        if weight.grad is None:
            weight.grad = context.room.copy_(of_weight)
        else:
            weight.grad += of_weight
        return gradient @ weight.bfloat16(), None, rows.sum(0), None


def _multiply(layer: nn.Linear, room: Tensor, values: Tensor) -> Tensor:
    if not torch.is_autocast_enabled("cpu") or torch.get_autocast_dtype("cpu") != torch.bfloat16:
        return functional.linear(values, layer.weight, layer.bias)
    product: Tensor = _Bf16Product.apply(values.bfloat16(), layer.weight, layer.bias, room)  # type: ignore[no-untyped-call]
    return product


def _quicker(layer: nn.Module, model: PreTrainedModel) -> Callable[[Tensor], Tensor] | None:
    if type(layer) is nn.Dropout:
        return partial(_drop, layer)
    if type(layer) is nn.Linear and layer.bias is not None:
        return partial(_multiply, layer, torch.empty_like(layer.weight))
    decoder = model.get_output_embeddings()
    if type(layer) is nn.Embedding and decoder is not None and decoder.weight is layer.weight:
        # The few rows that were looked up are added to the decoder's gradient of all rows.
        return partial(
            functional.embedding, weight=layer.weight, padding_idx=layer.padding_idx, sparse=True
        )
    return None


def quicker_layers(network: Network) -> AbstractContextManager[None]:
    layers = () if network.on_gpu else network.modules()
    forwards = {each: forward for each in layers if (forward := _quicker(each, network.model))}
    return with_forwards(forwards)
