"""A PyTorch model, with its two ways to run: padded for export, and flat for training."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from textmill.models import packed
from textmill.models.batch import Floats, TokenBatch
from textmill.models.folder import ModelInfo, Tokenization
from textmill.models.framing import Runs
from textmill.progress import Advance

_INFERENCE_TOKENS = 1024


class Network(nn.Module):
    """By itself, a transformers model with its own head."""

    output_name = "logits"
    head_rate = 1.0
    """How much faster than the encoder the other weights learn."""

    def __init__(self, model: PreTrainedModel, use_segments: bool) -> None:
        super().__init__()
        self.model, self.use_segments = model, use_segments
        self._packed = self._bf16 = False

    def forward(
        self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor | None = None
    ) -> Tensor:
        """This is what is exported."""
        segments = {} if token_type_ids is None else {"token_type_ids": token_type_ids}
        return self._padded(input_ids=input_ids, attention_mask=attention_mask, **segments)

    def _padded(self, **inputs: Tensor) -> Tensor:
        output: Tensor = self.model(**inputs)[0]
        return output

    def inputs(self, batch: TokenBatch) -> dict[str, Tensor]:
        padded = batch.padded(self.model.config.pad_token_id or 0)
        if not self.use_segments:
            del padded["token_type_ids"]
        return {name: self.tensor(values) for name, values in padded.items()}

    def tensor(self, values: object) -> Tensor:
        return torch.as_tensor(values, device=self.model.device)

    def reference_outputs(self, batch: TokenBatch, rules: Tokenization, advance: Advance) -> Floats:
        """What transformers' unchanged fp32 code gives: the truth for the fidelity contract."""
        return infer(lambda rows: self(**self.inputs(rows)), batch, rules, advance)

    def can_pack(self) -> bool:
        return packed.has_fast_path(self.model)

    @contextmanager
    def fast(self, bf16: bool) -> Iterator[None]:
        """Within the block, `outputs` runs with no padding if the architecture allows."""
        usual = self.model.config._attn_implementation
        self._packed, self._bf16 = self.can_pack(), bf16
        if self._packed:
            self.model.set_attn_implementation(packed.ATTENTION)
        try:
            yield
        finally:
            if self._packed:
                self.model.set_attn_implementation(usual)
            self._packed = self._bf16 = False

    def _run(self, batch: TokenBatch) -> Tensor:
        """The model's first output: for one long row on the fast path, and else for padded rows."""
        with torch.autocast(self.model.device.type, torch.bfloat16, enabled=self._bf16):
            if self._packed:
                return packed.run_packed(self.model, batch, self.use_segments)
            output: Tensor = self.model(**self.inputs(batch))[0]
            return output

    def _unpadded(self, output: Tensor, batch: TokenBatch) -> Tensor:
        if self._packed:
            return output.squeeze(0)[: len(batch.ids)]
        return output[self.tensor(batch.padded()["attention_mask"]).bool()]

    def outputs(self, batch: TokenBatch) -> Tensor:
        """What `forward` gives, for training. Unless a subclass pools them, one for each token."""
        return self._unpadded(self._run(batch), batch).float()

    def save(self, folder: Path, info: ModelInfo) -> None:
        if info.labels:
            self.model.config.id2label = dict(enumerate(info.labels))
            self.model.config.label2id = {label: index for index, label in enumerate(info.labels)}
        self.model.save_pretrained(folder)


def infer(
    function: Callable[[TokenBatch], Tensor],
    batch: TokenBatch,
    rules: Tokenization,
    advance: Advance,
) -> Floats:
    """Apply a model to any number of rows, a few of one length at a time."""
    runs, outputs = Runs(batch, rules, _INFERENCE_TOKENS), []
    with torch.inference_mode():
        for group in runs.groups:
            outputs.append(function(runs.tokens(group)).float().cpu().numpy())
            advance(runs.rows_in(group))
    return runs.join(outputs)
