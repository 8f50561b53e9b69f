"""The masked-LM loss, with the vocabulary projection only where there is something to predict."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import torch
import transformers
from torch import Tensor, nn
from torch.nn import functional
from transformers import PreTrainedModel

from textmill.errors import UserError
from textmill.models.batch import Ints, TokenBatch
from textmill.models.folder import ModelInfo
from textmill.models.network import Network
from textmill.models.objectives.learner import Job, Learner
from textmill.models.objectives.objective import Evaluation
from textmill.models.objectives.pretrain.masking import IGNORED, Masker
from textmill.models.objectives.pretrain.outputs import held_out_rows
from textmill.models.objectives.pretrain.sequences import Sequences
from textmill.models.pretrained import Pretrained
from textmill.spec.schema import Spec

_LOADER = transformers.AutoModelForMaskedLM
# Reduced-precision kernels are compiled for each shape.
_POSITION_MULTIPLE = 16


class _MaskedNetwork(Network):
    """Logits for each `[MASK]`, row by row."""

    def __init__(self, model: PreTrainedModel, use_segments: bool, mask_id: int | None) -> None:
        assert mask_id is not None
        super().__init__(model, use_segments)
        self._mask_id = mask_id
        self.next_sentence: nn.Module | None = None

    @contextmanager
    def _narrowed(self, select: Callable[[Tensor], Tensor]) -> Iterator[None]:
        """Each architecture names its head otherwise, but all take it from the encoder's output."""

        def narrow(_module: nn.Module, _inputs: Any, output: Any) -> None:
            output.last_hidden_state = select(output.last_hidden_state)[None]

        with self.model.base_model.register_forward_hook(narrow):
            yield

    def _padded(self, **inputs: Tensor) -> Tensor:
        # One position more keeps the graph from having to treat "no mask" apart.
        masked = (inputs["input_ids"] == self._mask_id).flatten()
        places = torch.cat([masked.new_ones(1), masked]).nonzero()[:, 0] - 1
        with self._narrowed(lambda hidden: hidden.flatten(0, 1)[places]):
            return super()._padded(**inputs)[0, 1:]

    def predict(self, batch: TokenBatch, tokens: Ints) -> tuple[Tensor, Tensor]:
        """The logits at these tokens, and each row's first hidden state."""
        firsts, places = [], np.pad(tokens, (0, -len(tokens) % _POSITION_MULTIPLE))

        def select(hidden: Tensor) -> Tensor:
            flat = self._unpadded(hidden, batch)
            firsts.append(flat[self.tensor(batch.offsets[:-1])].float())
            return flat[self.tensor(places)]

        with self._narrowed(select):
            return self._run(batch).squeeze(0)[: len(tokens)].float(), firsts[0]

    def outputs(self, batch: TokenBatch) -> Tensor:
        return self.predict(batch, np.flatnonzero(batch.ids == self._mask_id))[0]


class Learning(Learner):
    network: _MaskedNetwork

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        model, in_halves = job.pretrained.weights(_LOADER)[0], job.spec.next_sentence
        segments = job.pretrained.uses_segments(model, pairs=in_halves)
        self.network = _MaskedNetwork(model, segments, self.rules.mask_id)
        if in_halves:
            width = model.config.hidden_size
            layers = nn.Linear(width, width), nn.Tanh(), nn.Linear(width, 2)
            self.network.next_sentence = nn.Sequential(*layers)
        self._masker = Masker(job.objective.tokenizer, job.spec.masking)
        self._sequences = Sequences(job.train.inputs[0], self.rules, in_halves)
        if not len(self._sequences):
            raise UserError("The training texts give no tokens.")

    @classmethod
    def load(cls, pretrained: Pretrained, info: ModelInfo) -> Network:
        model = pretrained.with_head(_LOADER, "masked-LM")[0]
        segments = pretrained.uses_segments(model, pairs=False)
        return _MaskedNetwork(model, segments, info.tokenization.mask_id).eval()

    @classmethod
    def adopt(cls, pretrained: Pretrained, spec: Spec, info: ModelInfo) -> Network:
        return cls.load(pretrained, info)

    @property
    def size(self) -> int:
        return len(self._sequences)

    def losses(self, rows: Ints, rng: np.random.Generator) -> Iterator[Tensor]:
        network = self.network
        if network.next_sentence:
            batch, swapped = self._sequences.in_halves(rows, rng)
        else:
            batch, swapped = self._sequences.whole(rows), rows[:0]
        chosen = self._masker.choose(batch, rng)
        batch = self._masker.hide(batch, chosen, rng)
        for piece in self.pieces(batch):
            part = batch.take(piece)
            tokens = np.flatnonzero(part.marks["label"] != IGNORED)
            logits, firsts = network.predict(part, tokens)
            labels = network.tensor(part.marks["label"][tokens])
            loss = functional.cross_entropy(logits, labels, reduction="sum") / max(len(chosen), 1)
            if network.next_sentence:
                guesses, truth = network.next_sentence(firsts), network.tensor(swapped[piece])
                loss = loss + functional.cross_entropy(guesses, truth, reduction="sum") / len(rows)
            yield loss

    def evaluate(self) -> Evaluation | None:
        found, head = super().evaluate(), self.network.next_sentence
        if not found or not found.metrics or not head:
            return found
        sequences = Sequences(self.job.validation.inputs[0], self.rules, in_halves=True)
        rng, right = np.random.default_rng(0), []
        with torch.inference_mode():
            for rows in held_out_rows(sequences, self.rules.max_length):
                batch, swapped = sequences.in_halves(rows, rng)
                guesses = head(self.network.predict(batch, np.zeros(1, np.int64))[1])
                right += (guesses.argmax(dim=1).cpu().numpy() == swapped).tolist()
        return replace(
            found, metrics=found.metrics | {"next_sentence_accuracy": float(np.mean(right))}
        )
