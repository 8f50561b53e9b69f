"""A PyTorch model, with its two ways to run: padded for export, and flat for training."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TypeVar

import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from transformers import PreTrainedModel

from textmill.models import packed
from textmill.models.batch import Floats, TokenBatch
from textmill.models.folder import ModelInfo, Tokenization
from textmill.models.framing import Runs
from textmill.models.transfer import to_device
from textmill.progress import Advance, log

# A larger batch is run in pieces, which bounds memory. On a CPU, inference stays in the cache.
TOKENS_PER_PASS = {"cpu": 4096, "cuda": 32_768}
_CPU_INFERENCE_TOKENS, _LEAST_TOKENS_PER_PASS = 1024, 16

T = TypeVar("T")


@contextmanager
def with_forwards(forwards: Mapping[nn.Module, Callable[..., object]]) -> Iterator[None]:
    """Within the block, these layers run these functions instead of their own."""
    for layer, forward in forwards.items():
        vars(layer)["forward"] = forward
    try:
        yield
    finally:
        for layer in forwards:
            del vars(layer)["forward"]


class Network(nn.Module):
    """By itself, a transformers model with its own head."""

    output_name = "logits"
    head_rate = 1.0
    """How much faster than the encoder the other weights learn."""

    def __init__(self, model: PreTrainedModel, use_segments: bool) -> None:
        super().__init__()
        self.model, self.use_segments = model, use_segments
        self._packed, self._precision = False, torch.float32
        self.tokens_per_pass = TOKENS_PER_PASS["cpu"]

    @property
    def on_gpu(self) -> bool:
        return self.model.device.type == "cuda"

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

    def tensor(self, values: ArrayLike) -> Tensor:
        return to_device(values, self.model.device)

    def padded_outputs(self, batch: TokenBatch) -> Tensor:
        outputs: Tensor = self(**self.inputs(batch))
        return outputs

    def reference_outputs(self, batch: TokenBatch, rules: Tokenization, advance: Advance) -> Floats:
        """What transformers' unchanged fp32 code gives: the truth for the fidelity contract."""
        return self.infer(self.padded_outputs, batch, rules, advance)

    def infer(
        self,
        function: Callable[[TokenBatch], Tensor],
        batch: TokenBatch,
        rules: Tokenization,
        advance: Advance,
    ) -> Floats:
        """Apply one of its methods to any number of rows, a few at a time."""
        budget = self.tokens_per_pass if self.on_gpu else _CPU_INFERENCE_TOKENS
        runs, outputs = Runs(batch, rules, budget, mixed=self.on_gpu and self._packed), []
        with torch.inference_mode():
            for group in runs.groups:
                outputs.append(function(runs.tokens(group)).float())
                advance(runs.rows_in(group))
        # Only now does the host wait for a GPU.
        return runs.join([each.cpu().numpy() for each in outputs])

    def within_memory(self, work: Callable[[], T]) -> T:
        """Short of memory, the work starts again, in passes of half the size from then on."""
        while self.tokens_per_pass > _LEAST_TOKENS_PER_PASS:
            with suppress(torch.OutOfMemoryError):
                return work()
            self.zero_grad()
            self.tokens_per_pass //= 2
            log.info("Memory ran out, so a pass now has %d tokens.", self.tokens_per_pass)
        return work()

    def encoder_layers(self) -> nn.ModuleList | None:
        """None where layers share their weights."""
        lists = (each for each in self.model.base_model.modules() if type(each) is nn.ModuleList)
        return next((e for e in lists if len(e) == self.model.config.num_hidden_layers), None)

    def compiled(self) -> AbstractContextManager[None]:
        """Layers are alike, so one is compiled for all of them, and for any number of tokens."""
        layers = self.encoder_layers() or ()
        return with_forwards({each: torch.compile(each.forward, dynamic=True) for each in layers})

    def can_pack(self) -> bool:
        return packed.has_fast_path(self.model)

    @contextmanager
    def fast(self, precision: torch.dtype) -> Iterator[None]:
        """Within the block, `outputs` runs with no padding if the architecture allows."""
        usual = self.model.config._attn_implementation
        self._packed, self._precision = self.can_pack(), precision
        self.tokens_per_pass = TOKENS_PER_PASS["cuda" if self.on_gpu else "cpu"]
        if self._packed:
            self.model.set_attn_implementation(packed.ATTENTION)
        try:
            yield
        finally:
            if self._packed:
                self.model.set_attn_implementation(usual)
            self._packed, self._precision = False, torch.float32

    def _autocast(self) -> AbstractContextManager[object]:
        if self._precision == torch.float32:
            return nullcontext()
        return torch.autocast(self.model.device.type, self._precision)

    def _run(self, batch: TokenBatch) -> Tensor:
        """The model's first output: for one long row on the fast path, and else for padded rows."""
        with self._autocast():
            if self._packed:
                return packed.run_packed(self.model, batch, self.use_segments)
            output: Tensor = self.model(**self.inputs(batch))[0]
            return output

    def _unpadded(self, output: Tensor, batch: TokenBatch) -> Tensor:
        if self._packed:
            return output.squeeze(0)[: len(batch.ids)]
        return output[self.tensor(batch.row_of_token), self.tensor(batch.positions)]

    def outputs(self, batch: TokenBatch) -> Tensor:
        """What `forward` gives, for training. Unless a subclass pools them, one for each token."""
        return self._unpadded(self._run(batch), batch).float()

    def save(self, folder: Path, info: ModelInfo) -> None:
        if info.labels:
            self.model.config.id2label = dict(enumerate(info.labels))
            self.model.config.label2id = {label: index for index, label in enumerate(info.labels)}
        self.model.save_pretrained(folder)
