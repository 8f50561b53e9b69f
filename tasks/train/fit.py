"""The training loop, the same for every task kind, device and number of processes."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from textmill.errors import UserError
from textmill.models.batch import Ints
from textmill.models.cpu_layers import quicker_layers
from textmill.models.objectives.learner import Learner
from textmill.models.objectives.objective import Evaluation
from textmill.progress import log, track
from textmill.tasks.train.checkpoint import Checkpoint, TrainingState, restore
from textmill.tasks.train.optimizer import Optimizer
from textmill.tasks.train.recipe import Recipe, rate_factor

# To read a loss, the host has to wait for the GPU.
_GPU_STEPS_BETWEEN_LOOKS = 50


class DivergedError(UserError):
    pass


@dataclass
class Trainer:
    learner: Learner
    recipe: Recipe
    device: torch.device
    precision: torch.dtype
    after_step: Callable[[int], None] = lambda step: None
    after_evaluation: Callable[[TrainingState], None] = lambda state: None

    def fit(self, checkpoint: Checkpoint) -> TrainingState:
        """Leave the network on the CPU, and the leader's with its best weights."""
        try:
            state = self._fit(checkpoint)
        except torch.OutOfMemoryError:
            raise UserError(
                "The model does not fit in the GPU's memory, even with one row at a time. Lower "
                "`max_length`, choose a smaller model, or free the GPU."
            ) from None
        self.learner.network.cpu().eval()
        return state

    def _fit(self, checkpoint: Checkpoint) -> TrainingState:
        network, recipe, team = self.learner.network.to(self.device), self.recipe, self.learner.team
        optimizer = Optimizer(network, recipe.learning_rate, self.precision)
        saved = team.from_leader(checkpoint.read(optimizer) if team.leads else None)
        state = restore(saved, network, optimizer) if saved else TrainingState()
        tuned = network.compiled() if self.learner.job.settings.compile else quicker_layers(network)
        with network.fast(self.precision), tuned:
            try:
                if state.history:
                    log.info("train: resuming at step %d of %d", state.step, recipe.steps)
                else:
                    self._leader_judges(state, self.learner.start)
                self._train(state, optimizer, checkpoint)
            except FloatingPointError:
                raise DivergedError(
                    f"Training diverged by step {state.step}: the loss is no longer a number. "
                    "Nothing was published. Lower train.learning_rate, or check the base model."
                ) from None
            if team.leads:
                network.load_state_dict(state.best_weights)
                self.learner.finish()
        return state

    def _train(self, state: TrainingState, optimizer: Optimizer, checkpoint: Checkpoint) -> None:
        recipe, network, team = self.recipe, self.learner.network, self.learner.team
        share_gradients, unread = team.gradient_sharing(network), list[Tensor]()
        with track("train", recipe.steps, "steps", done=state.step) as advance:
            for rows in self._batches(state):
                start = time.monotonic()
                loss = network.within_memory(partial(self._passes, state.step, rows, optimizer))
                share_gradients()
                norm = optimizer.step(rate_factor(state.step, recipe.steps, recipe.warmup_steps))
                # Gradients that are no numbers make the loss none.
                unread.append(loss + 0 * norm)
                state.step += 1
                judges = state.step % recipe.steps_per_evaluation == 0 or state.step == recipe.steps
                if judges or not network.on_gpu or len(unread) == _GPU_STEPS_BETWEEN_LOOKS:
                    state.losses += team.total(torch.stack(unread)).tolist()
                    if not np.isfinite(state.losses[-len(unread) :]).all():
                        raise FloatingPointError
                    unread.clear()
                state.step_seconds += time.monotonic() - start
                advance(1)
                if judges:
                    self._leader_judges(state, lambda record: record(self.learner.evaluate()))
                if team.leads:
                    self.after_step(state.step)
                    if not unread:
                        checkpoint.save_if_due(network, optimizer, state)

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

    def _passes(self, step: int, rows: Ints, optimizer: Optimizer) -> Tensor:
        """Add up this process's gradients, and return its share of the loss."""
        team, rng = self.learner.team, np.random.default_rng([self.recipe.seed, step, 1])
        torch.manual_seed(int(rng.integers(1 << 62)) + team.rank)
        if not self.learner.network.training:
            self.learner.network.train()
        total = torch.zeros((), device=self.device)
        for loss in self.learner.losses(rows, rng):
            if loss.requires_grad:
                # The processes' gradients are averaged, and are to add up.
                optimizer.scaled(loss * team.size).backward()
            total += loss.detach()
        return total

    def _leader_judges(
        self, state: TrainingState, judge: Callable[[Callable[[Evaluation | None], None]], None]
    ) -> None:
        """Machines round differently, and all have to stop at the same step."""
        if self.learner.team.leads:
            judge(partial(self._record, state))
            self.after_evaluation(state)
        state.best, state.history = self.learner.team.from_leader((state.best, state.history))
        state.losses = []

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
        if shown := ", ".join(f"{name} {value:.4f}" for name, value in figures.items()):
            log.info("train: epoch %d, step %d: %s", epoch, state.step, shown)
