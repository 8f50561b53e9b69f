"""An encoder whose tokens are pooled to one vector, which may pass through more layers."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from textmill.models import framing, sentence_format
from textmill.models.batch import Ints, TokenBatch
from textmill.models.folder import ModelInfo, Tokenization
from textmill.models.network import Network
from textmill.models.sentence_format import Pooling


class PooledNetwork(Network):
    def __init__(
        self, encoder: PreTrainedModel, use_segments: bool, pooling: Pooling, layers: nn.Sequential
    ) -> None:
        super().__init__(encoder, use_segments)
        self.pooling, self.layers = pooling, layers

    def _padded(self, **inputs: Tensor) -> Tensor:
        hidden, skipped = super()._padded(**inputs), self.pooling.skipped_tokens
        mask = inputs["attention_mask"][..., None]
        if skipped:
            hidden, mask = hidden[:, skipped:], mask[:, skipped:]
        if self.pooling.mode == "cls":
            pooled = hidden[:, 0]
        elif self.pooling.mode == "max":
            pooled = hidden.masked_fill(mask == 0, -torch.inf).amax(1)
        else:
            pooled = (hidden * mask).sum(1) / mask.sum(1)
        outputs: Tensor = self.layers(pooled)
        return outputs

    def pooled(self, batch: TokenBatch) -> Tensor:
        hidden, skipped = super().outputs(batch), self.pooling.skipped_tokens
        if self.pooling.mode == "cls":
            return hidden[self.tensor(batch.offsets[:-1] + skipped)]
        rows = batch.row_of_token
        if skipped:
            kept = np.flatnonzero(batch.positions >= skipped)
            hidden, rows = hidden[self.tensor(kept)], rows[kept]
        if self.pooling.mode == "max":
            lowest = hidden.new_full((len(batch), hidden.shape[1]), -torch.inf)
            return lowest.scatter_reduce(
                0, self.tensor(rows)[:, None].expand_as(hidden), hidden, "amax"
            )
        return self._mean_by_row(hidden, rows, len(batch))

    def outputs(self, batch: TokenBatch) -> Tensor:
        outputs: Tensor = self.layers(self.pooled(batch))
        return outputs

    def row_outputs(self, batch: TokenBatch, rules: Tokenization) -> Tensor:
        """For rows of any length: the mean of each one's windows."""
        windows = framing.split(batch, rules)
        return self._mean_by_row(self.outputs(windows.batch), windows.row_of_window, len(batch))

    def _mean_by_row(self, values: Tensor, rows: Ints, count: int) -> Tensor:
        sums = values.new_zeros(count, values.shape[1]).index_add(0, self.tensor(rows), values)
        return sums / self.tensor(np.bincount(rows, minlength=count))[:, None]

    def save(self, folder: Path, info: ModelInfo) -> None:
        super().save(folder, info)
        width = self.model.config.hidden_size
        sentence_format.write(folder, self.pooling, self.layers, width, info.tokenization)
