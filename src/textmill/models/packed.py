"""Runs transformers' own encoders on a flat list of tokens, with no padding.

Every layer but attention treats tokens one by one, so only attention has to know the rows. It is
plugged in through transformers' attention interface.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention.varlen import varlen_attn
from transformers import AttentionInterface, PreTrainedModel

from textmill.models.batch import Ints, TokenBatch
from textmill.models.transfer import to_device

ATTENTION = "textmill_packed"

_COUNT_FROM_PAD_ID = {"roberta", "xlm-roberta", "camembert"}
_FAST_MODEL_TYPES = {"bert", "distilbert", *_COUNT_FROM_PAD_ID}

_SMALLEST_BIN = 32
# Reduced-precision kernels are compiled for each shape, so token counts are rounded up.
_TOKEN_MULTIPLE = 32


def has_fast_path(model: PreTrainedModel) -> bool:
    """Whether the model has absolute positions, and attention that masks nothing but padding."""
    config = model.config
    return config.model_type in _FAST_MODEL_TYPES and not getattr(config, "is_decoder", False)


@dataclass(frozen=True)
class _Bins:
    """Rows packed into equal bins, so that attention is one small batched call."""

    token_in_slot: Tensor
    slot_of_token: Tensor
    mask: Tensor

    @cached_property
    def bias(self) -> Tensor:
        return torch.where(self.mask, 0, -torch.inf).bfloat16()


@dataclass(frozen=True)
class _Rows:
    """For flash attention, which takes the tokens as they are."""

    offsets: Tensor
    longest: int


def has_flash_attention(encoder: PreTrainedModel) -> bool:
    device, config = encoder.device, encoder.config
    head_size = config.hidden_size // config.num_attention_heads
    return (
        device.type == "cuda"
        and (torch.is_autocast_enabled("cuda") or encoder.dtype != torch.float32)
        and torch.cuda.get_device_capability(device) >= (8, 0)
        and head_size in range(8, 129, 8)
    )


def _first_slots(lengths: Ints, width: int) -> tuple[Ints, int]:
    """Each row's first slot, and the number of bins: first fit, longest row first."""
    first_slots = np.zeros(len(lengths), np.int64)
    filled = np.zeros(len(lengths), np.int64)
    for row in np.argsort(-lengths, kind="stable"):
        chosen = int(np.argmax(filled + lengths[row] <= width))
        first_slots[row] = chosen * width + filled[chosen]
        filled[chosen] += lengths[row]
    return first_slots, int(np.count_nonzero(filled))


def _pack(batch: TokenBatch, filler: int, device: torch.device) -> _Bins:
    lengths = batch.lengths
    width = max(_SMALLEST_BIN, -(-int(lengths.max()) // 16) * 16)
    first_slots, bins = _first_slots(lengths, width)
    slot_of_token = np.repeat(first_slots, lengths) + batch.positions
    token_in_slot, row_in_slot = np.zeros(bins * width, np.int64), np.full(bins * width, -1)
    token_in_slot[slot_of_token] = np.arange(len(slot_of_token))
    row_in_slot[slot_of_token] = batch.row_of_token
    rows = to_device(row_in_slot, device).view(bins, 1, width)
    return _Bins(
        to_device(token_in_slot, device),
        to_device(np.pad(slot_of_token, (0, filler)), device),
        rows[..., None] == rows[..., None, :],
    )


def _attend(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    bins: _Bins | _Rows,
    scaling: float | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    """Attention within rows. Its weights get no dropout, which would rule out fused kernels."""
    _batch, heads, _tokens, size = query.shape
    if isinstance(bins, _Rows):
        flat = [states.squeeze(0).transpose(0, 1) for states in (query, key, value)]
        limits = bins.offsets, bins.offsets, bins.longest, bins.longest
        return cast(Tensor, varlen_attn(flat[0], flat[1], flat[2], *limits, scale=scaling))[
            None
        ], None

    def binned(states: Tensor) -> Tensor:
        slots = states.squeeze(0).transpose(0, 1).index_select(0, bins.token_in_slot)
        return slots.view(len(bins.mask), -1, heads, size).transpose(1, 2)

    query, key, value = binned(query), binned(key), binned(value)
    if query.dtype == torch.bfloat16 and query.is_cpu:
        # There, the fused kernel's backward pass takes 2 to 8 times as long as these products'.
        scores = torch.add(bins.bias, query @ key.mT, alpha=scaling or size**-0.5)
        context = scores.softmax(dim=-1) @ value
    else:
        context = functional.scaled_dot_product_attention(
            query, key, value, attn_mask=bins.mask, scale=scaling
        )
    slots = context.transpose(1, 2).reshape(-1, heads, size)
    return slots.index_select(0, bins.slot_of_token)[None], None


AttentionInterface.register(ATTENTION, _attend)


def _position_ids(encoder: PreTrainedModel, batch: TokenBatch) -> Ints:
    if encoder.config.model_type not in _COUNT_FROM_PAD_ID:
        return batch.positions
    # These count from the pad id, and skip a pad token that a text spells out.
    pad_id: int = encoder.config.pad_token_id
    counted = batch.ids != pad_id
    running = np.concatenate([[0], np.cumsum(counted)])
    in_row = running[1:] - np.repeat(running[batch.offsets[:-1]], batch.lengths)
    return np.where(counted, in_row + pad_id, pad_id)


def run_packed(encoder: PreTrainedModel, batch: TokenBatch, use_segments: bool) -> Tensor:
    """The first output of a model that is set to `ATTENTION`, as one row with filler at its end."""
    device, tokens = encoder.device, len(batch.ids)
    bins: _Bins | _Rows
    if has_flash_attention(encoder):
        offsets = to_device(batch.offsets.astype(np.int32), device)
        filler, bins = 0, _Rows(offsets, int(batch.lengths.max()))
    else:
        filler = -tokens % _TOKEN_MULTIPLE if torch.is_autocast_enabled(device.type) else 0
        bins = _pack(batch, filler, device)
    inputs = {"input_ids": batch.ids, "position_ids": _position_ids(encoder, batch)}
    if use_segments:
        inputs["token_type_ids"] = batch.segments
    tensors = {
        name: to_device(np.pad(values, (0, filler)).astype(np.int64), device)[None]
        for name, values in inputs.items()
    }
    output: Tensor = encoder(**tensors, bins=bins)[0]
    return output
