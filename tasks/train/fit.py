"""The training loop: a probe on frozen vectors, then fine-tuning from that head."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch

from textmill.errors import UserError
from textmill.models.batch import Floats, Ints, TokenBatch
from textmill.models.dropout import cheap_dropout
from textmill.models.network import PooledNetwork, infer
from textmill.models.objectives import Learning, Objective
from textmill.progress import log, track
from textmill.tasks.features.cache import Features
from textmill.tasks.train.checkpoint import Checkpoint, TrainingState
from textmill.tasks.train.optimizer import Optimizer
from textmill.tasks.train.recipe import Recipe

_PROBE_ROWS = 20_000
_ROWS_IN_MEMORY = 8192
# A larger batch is run in pieces whose gradients add up, which bounds memory.
_TOKENS_PER_PASS = {"cpu": 4096, "cuda": 32768}


@dataclass(frozen=True)
class Examples:
    features: Features
    targets: Ints


def pick_device(wanted: str) -> torch.device:
    if wanted == "cpu":
        return torch.device("cpu")
    if torch.cuda.is_available():
        return torch.device("cuda")
    if wanted == "cuda":
        raise UserError("train.device is cuda, but PyTorch finds no working CUDA device.")
    return torch.device("cpu")


def has_bf16(device: torch.device) -> bool:
    """Whether bf16 runs on its own instructions. Emulated, it is far slower than fp32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


@dataclass
class Trainer:
    network: PooledNetwork
    objective: Objective
    learning: Learning
    recipe: Recipe
    train: Examples
    validation: Examples
    device: torch.device
    bf16: bool

    def fit(self, checkpoint: Checkpoint) -> TrainingState:
        """Leave the network on the CPU, with the weights of its best epoch."""
        network, recipe = self.network.to(self.device), self.recipe
        optimizer = Optimizer(network, recipe.learning_rate)
        with network.padding_free(), cheap_dropout(network):
            if state := checkpoint.restore(network, optimizer):
                log.info("train: resuming at step %d of %d", state.step, recipe.steps)
            else:
                state = TrainingState()
                self._probe(state)
            with track("train", recipe.steps, "steps", done=state.step) as advance:
                for rows in self._batches(state):
                    self._step(state, rows, optimizer)
                    advance(1)
                    if state.step % recipe.steps_per_epoch == 0 or state.step == recipe.steps:
                        self._end_epoch(state, self._vectors(self.validation))
                    checkpoint.save_if_due(network, optimizer, state)
        network.cpu().eval().load_state_dict(state.best_weights)
        return state

    def _batches(self, state: TrainingState) -> Iterator[Ints]:
        recipe, order = self.recipe, None
        while state.step < recipe.steps:
            epoch, index = divmod(state.step, recipe.steps_per_epoch)
            # Warm-up often dips below the probe, so patience starts with the first epoch.
            if epoch - max(state.best_epoch, 1) >= recipe.patience:
                log.info("train: stopping early, with no gain since epoch %d", state.best_epoch)
                return
            if order is None or index == 0:
                order = np.random.default_rng([recipe.seed, epoch]).permutation(
                    self.train.targets.size
                )
            yield order[index * recipe.batch_size : (index + 1) * recipe.batch_size]

    def _step(self, state: TrainingState, rows: Ints, optimizer: Optimizer) -> None:
        start = time.monotonic()
        torch.manual_seed(self.recipe.seed << 32 | state.step)
        if not self.network.training:
            self.network.train()
        batch, summed_loss = self.train.features.take(rows), 0.0
        for piece in _pieces(batch, _TOKENS_PER_PASS[self.device.type]):
            targets = torch.as_tensor(self.train.targets[rows[piece]], device=self.device)
            loss = self.learning.loss(self.network.head(self._encode(batch.take(piece))), targets)
            (loss / len(rows)).backward()
            summed_loss += loss.item()
        norm = optimizer.step(self.recipe.rate_factor(state.step))
        state.step += 1
        _require_finite(summed_loss + norm, state.step)
        state.epoch_loss += summed_loss
        state.epoch_rows += len(rows)
        state.step_seconds += time.monotonic() - start

    def _encode(self, batch: TokenBatch) -> torch.Tensor:
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16):
            return self.network.vectors(batch)

    def _vectors(self, examples: Examples, rows: Ints | None = None) -> Floats:
        rows = np.arange(len(examples.targets)) if rows is None else rows
        vectors = np.empty((len(rows), self.network.head.in_features), np.float32)
        self.network.eval()
        with track("encode", len(rows)) as advance:
            for start in range(0, len(rows), _ROWS_IN_MEMORY):
                part = slice(start, start + _ROWS_IN_MEMORY)
                vectors[part] = infer(self._encode, examples.features.take(rows[part]), advance)
        return vectors

    def _probe(self, state: TrainingState) -> None:
        """Epoch 0: the best head on the frozen encoder, which fine-tuning then has to beat."""
        targets = self.train.targets
        rows = np.arange(len(targets))
        if self.recipe.steps and len(rows) > _PROBE_ROWS:
            sample = np.random.default_rng(self.recipe.seed).choice(
                rows, _PROBE_ROWS, replace=False
            )
            rows = np.union1d(sample, np.unique(targets, return_index=True)[1])
        vectors, held_out = self._vectors(self.train, rows), self._vectors(self.validation)
        _require_finite(float(vectors.sum()), step=0)
        head, error = self.network.head, self.objective.error_metric
        heads = self.learning.fit_heads(head.out_features, vectors, targets[rows])
        first = best = next(heads)
        head.load_state_dict(first)
        if len(held_out):
            least_error = self._measure(held_out, step=0)[error]
            for weights in heads:
                head.load_state_dict(weights)
                if (measured := self._measure(held_out, step=0)[error]) >= least_error:
                    break
                best, least_error = weights, measured
        head.load_state_dict(best)
        self._end_epoch(state, held_out)
        head.load_state_dict(first)

    def _measure(self, held_out: Floats, step: int) -> dict[str, float]:
        with torch.no_grad():
            outputs = self.network.head(torch.as_tensor(held_out, device=self.device))
        _require_finite(float(outputs.sum()), step)
        return self.objective.metrics(outputs.cpu().numpy(), self.validation.targets)

    def _end_epoch(self, state: TrainingState, held_out: Floats) -> None:
        """Record the epoch's figures, and keep its weights if they are the best so far."""
        epoch, figures = len(state.history), {}
        if state.epoch_rows:
            figures["train_loss"] = state.epoch_loss / state.epoch_rows
        if len(held_out):
            figures |= self._measure(held_out, state.step)
        state.history.append(figures)
        error = self.objective.error_metric
        state.epoch_loss, state.epoch_rows = 0.0, 0
        if figures.get(error, 0) <= state.history[state.best_epoch].get(error, 0):
            state.best_epoch = epoch
            weights = self.network.state_dict().items()
            state.best_weights = {name: value.to("cpu", copy=True) for name, value in weights}
        shown = ", ".join(f"{name} {value:.4f}" for name, value in figures.items())
        log.info("train: %s: %s", f"epoch {epoch}" if epoch else "probe", shown or "no validation")


def _pieces(batch: TokenBatch, token_budget: int) -> list[Ints]:
    """The batch's rows, by length, in groups of about `token_budget` tokens at most."""
    order = np.argsort(batch.lengths, kind="stable")
    piece_of_row = (np.cumsum(batch.lengths[order]) - 1) // token_budget
    return np.split(order, np.flatnonzero(np.diff(piece_of_row)) + 1)


def _require_finite(value: float, step: int) -> None:
    if not math.isfinite(value):
        raise UserError(
            f"Training diverged at step {step}: the loss is no longer a number. Nothing was "
            "published. Lower train.learning_rate, or check the base model's weights."
        )
