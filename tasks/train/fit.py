"""The training loop, the same for every task kind."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from textmill.errors import UserError
from textmill.models.batch import Ints
from textmill.models.dropout import cheap_dropout
from textmill.models.objectives.learner import Learner
from textmill.models.objectives.objective import Evaluation
from textmill.progress import log, track
from textmill.tasks.train.checkpoint import Checkpoint, TrainingState
from textmill.tasks.train.optimizer import Optimizer
from textmill.tasks.train.recipe import Recipe, rate_factor


@dataclass
class Trainer:
    learner: Learner
    recipe: Recipe
    device: torch.device
    bf16: bool
    after_step: Callable[[int], None] = lambda step: None

    def fit(self, checkpoint: Checkpoint) -> TrainingState:
        """Leave the network on the CPU, with its best weights."""
        network, recipe = self.learner.network.to(self.device), self.recipe
        optimizer = Optimizer(network, recipe.learning_rate)
        state = checkpoint.restore(network, optimizer) or TrainingState()
        with network.fast(self.bf16), cheap_dropout(network):
            try:
                if state.history:
                    log.info("train: resuming at step %d of %d", state.step, recipe.steps)
                else:
                    self.learner.start(partial(self._record, state))
                self._train(state, optimizer, checkpoint)
            except FloatingPointError:
                raise UserError(
                    f"Training diverged at step {state.step}: the loss is no longer a number. "
                    "Nothing was published. Lower train.learning_rate, or check the base model."
                ) from None
            network.load_state_dict(state.best_weights)
            self.learner.finish()
        network.cpu().eval()
        return state

    def _train(self, state: TrainingState, optimizer: Optimizer, checkpoint: Checkpoint) -> None:
        recipe = self.recipe
        with track("train", recipe.steps, "steps", done=state.step) as advance:
            for rows in self._batches(state):
                self._step(state, rows, optimizer)
                advance(1)
                if state.step % recipe.steps_per_evaluation == 0 or state.step == recipe.steps:
                    self._record(state, self.learner.evaluate())
                self.after_step(state.step)
                checkpoint.save_if_due(self.learner.network, optimizer, state)

    def _batches(self, state: TrainingState) -> Iterator[Ints]:
        recipe, order = self.recipe, None
        while state.step < recipe.steps:
            epoch, index = divmod(state.step, recipe.steps_per_epoch)
            # Warm-up often dips below the start, so patience counts from the first evaluation.
            # Within an epoch there are rows still to be seen, which is reason to go on.
            if not index and len(state.history) - 1 - max(state.best, 1) >= recipe.patience:
                best = state.history[state.best]["step"]
                log.info("train: stopping early, with no gain since step %d", best)
                return
            if order is None or index == 0:
                order = np.random.default_rng([recipe.seed, epoch]).permutation(self.learner.size)
            yield order[index * recipe.batch_size : (index + 1) * recipe.batch_size]

    def _step(self, state: TrainingState, rows: Ints, optimizer: Optimizer) -> None:
        start, seed = time.monotonic(), self.recipe.seed
        rng = np.random.default_rng([seed, state.step, 1])
        torch.manual_seed(int(rng.integers(1 << 62)))
        if not self.learner.network.training:
            self.learner.network.train()
        total = 0.0
        for loss in self.learner.losses(rows, rng):
            loss.backward()
            total += loss.item()
        norm = optimizer.step(rate_factor(state.step, self.recipe.steps, self.recipe.warmup_steps))
        state.step += 1
        if not math.isfinite(total + norm):
            raise FloatingPointError
        state.losses.append(total)
        state.step_seconds += time.monotonic() - start

    def _record(self, state: TrainingState, evaluation: Evaluation | None) -> None:
        """Note the figures, and keep the weights if they are the best so far."""
        figures = {"train_loss": float(np.mean(state.losses))} if state.losses else {}
        figures |= evaluation.metrics if evaluation else {}
        error = evaluation.error if evaluation else math.inf
        if error <= state.least_error:
            state.best, state.least_error = len(state.history), error
            weights = self.learner.network.state_dict().items()
            state.best_weights = {name: value.to("cpu", copy=True) for name, value in weights}
        epoch = math.ceil(state.step / self.recipe.steps_per_epoch)
        state.history.append({"epoch": epoch, "step": state.step, **figures})
        state.losses = []
        if shown := ", ".join(f"{name} {value:.4f}" for name, value in figures.items()):
            log.info("train: epoch %d, step %d: %s", epoch, state.step, shown)
