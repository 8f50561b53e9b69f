"""The PyTorch models: an encoder with our head, or a published model with its own."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional
from transformers import PreTrainedModel

from textmill.models import packed
from textmill.models.batch import Floats, TokenBatch, in_row_order
from textmill.progress import Advance

_INFERENCE_TOKENS = 1024
_HEAD_FOLDER = "3_Dense"


class Network(nn.Module):
    """Padded inputs in, one vector per row out. This is what is exported."""

    def __init__(self, model: PreTrainedModel, use_segments: bool) -> None:
        super().__init__()
        self.model, self.use_segments = model, use_segments

    def forward(
        self, input_ids: Tensor, attention_mask: Tensor, token_type_ids: Tensor | None = None
    ) -> Tensor:
        segments = {} if token_type_ids is None else {"token_type_ids": token_type_ids}
        outputs = self.model(input_ids=input_ids, attention_mask=attention_mask, **segments)
        return self._finish(outputs[0], attention_mask)

    def _finish(self, output: Tensor, attention_mask: Tensor) -> Tensor:
        return output

    def inputs(self, batch: TokenBatch) -> dict[str, Tensor]:
        padded = batch.padded(self.model.config.pad_token_id or 0)
        if not self.use_segments:
            del padded["token_type_ids"]
        device = self.model.device
        return {name: torch.as_tensor(values, device=device) for name, values in padded.items()}

    def reference_outputs(self, batch: TokenBatch, advance: Advance) -> Floats:
        """What transformers' unchanged fp32 code gives: the truth for the fidelity contract."""
        return infer(lambda rows: self(**self.inputs(rows)), batch, advance)

    def save(self, folder: Path, max_length: int) -> None:
        self.model.save_pretrained(folder)


class PooledNetwork(Network):
    """An encoder, the normalized mean of its tokens, and a linear head."""

    def __init__(self, encoder: PreTrainedModel, use_segments: bool, outputs: int) -> None:
        super().__init__(encoder, use_segments)
        self.head = nn.Linear(encoder.config.hidden_size, outputs)
        self._packed = False

    def _finish(self, output: Tensor, attention_mask: Tensor) -> Tensor:
        outputs: Tensor = self.head(_pool(output, attention_mask))
        return outputs

    @contextmanager
    def padding_free(self) -> Iterator[None]:
        """Within the block, `vectors` takes the fast path if the architecture has one."""
        if not packed.has_fast_path(self.model):
            yield
            return
        usual = self.model.config._attn_implementation
        self.model.set_attn_implementation(packed.ATTENTION)
        self._packed = True
        try:
            yield
        finally:
            self._packed = False
            self.model.set_attn_implementation(usual)

    def vectors(self, batch: TokenBatch) -> Tensor:
        """What the head sees."""
        if not self._packed:
            inputs = self.inputs(batch)
            return _pool(self.model(**inputs)[0].float(), inputs["attention_mask"])
        hidden = packed.encode_packed(self.model, batch, self.use_segments).float()
        rows = torch.as_tensor(batch.row_of_token, device=hidden.device)
        sums = hidden.new_zeros(len(batch), hidden.shape[1]).index_add(0, rows, hidden)
        return functional.normalize(sums)

    def save(self, folder: Path, max_length: int) -> None:
        """Write a sentence-transformers folder, whose `encode` gives the head's outputs."""
        super().save(folder, max_length)
        modules = {
            "": "Transformer",
            "1_Pooling": "Pooling",
            "2_Normalize": "Normalize",
            _HEAD_FOLDER: "Dense",
        }
        files = {
            "modules.json": [
                {
                    "idx": index,
                    "name": str(index),
                    "path": path,
                    "type": f"sentence_transformers.models.{kind}",
                }
                for index, (path, kind) in enumerate(modules.items())
            ],
            "sentence_bert_config.json": {"max_seq_length": max_length, "do_lower_case": False},
            "1_Pooling/config.json": {
                "word_embedding_dimension": self.head.in_features,
                "pooling_mode_mean_tokens": True,
            },
            f"{_HEAD_FOLDER}/config.json": {
                "in_features": self.head.in_features,
                "out_features": self.head.out_features,
                "bias": True,
                "activation_function": "torch.nn.modules.linear.Identity",
            },
        }
        for name, content in files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(json.dumps(content, indent=2))
        save_file(
            self.head.state_dict(prefix="linear."), folder / _HEAD_FOLDER / "model.safetensors"
        )

    def load_head(self, folder: Path) -> None:
        weights = load_file(folder / _HEAD_FOLDER / "model.safetensors")
        self.head.load_state_dict({name: weights[f"linear.{name}"] for name in ("weight", "bias")})


def _pool(hidden: Tensor, attention_mask: Tensor) -> Tensor:
    # Once normalized, the sum is the mean.
    return functional.normalize((hidden * attention_mask[..., None]).sum(1))


def infer(function: Callable[[TokenBatch], Tensor], batch: TokenBatch, advance: Advance) -> Floats:
    """Apply a model to any number of rows, a few of one length at a time."""
    groups, outputs = list(batch.same_length_groups(_INFERENCE_TOKENS)), []
    with torch.inference_mode():
        for rows in groups:
            outputs.append(function(batch.take(rows)).float().cpu().numpy())
            advance(len(rows))
    return in_row_order(groups, outputs).astype(np.float32)
