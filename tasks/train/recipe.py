"""Training settings, with defaults that follow the model and the amount of data."""

import math
from dataclasses import dataclass

from textmill.spec.schema import Spec

HIGHEST_RATE = 1e-3
_LEAST_STEPS = 150
_MOST_EPOCHS = 10
# From a fitted head, a third pass over this many rows gained nothing on validation data.
_ROWS_FOR_TWO_EPOCHS = 7500


@dataclass(frozen=True)
class Recipe:
    steps: int
    steps_per_epoch: int
    steps_per_evaluation: int
    batch_size: int
    learning_rate: float
    warmup_steps: int
    patience: int
    seed: int

    def __str__(self) -> str:
        if not self.steps:
            return "a probe on the frozen encoder"
        return (
            f"{self.steps / self.steps_per_epoch:.3g} epochs, batches of {self.batch_size}, "
            f"learning rate {self.learning_rate:.2g}"
        )


def rate_factor(step: int, steps: int, warmup_steps: int) -> float:
    """Linear warm-up, then linear decay to zero."""
    if step < warmup_steps:
        return (step + 1) / warmup_steps
    return (steps - step) / (steps - warmup_steps)


def fine_tuning_rate(width: int) -> float:
    """Wider models need smaller steps: 1e-4 for MiniLM, 3.5e-5 for BERT-base."""
    return float(1e-4 * (384 / width) ** 1.5)


def choose_recipe(spec: Spec, rows: int, width: int, trial: bool = False) -> Recipe:
    settings = spec.train
    assert settings
    batch_size = settings.batch_size or (16 if rows < 2000 or spec.task == "tag" else 32)
    steps_per_epoch = math.ceil(rows / batch_size)
    usual = 2 if rows >= _ROWS_FOR_TWO_EPOCHS else max(3, math.ceil(_LEAST_STEPS / steps_per_epoch))
    epochs = settings.epochs or (min(_MOST_EPOCHS, usual) if spec.model.name else _MOST_EPOCHS)
    steps = 0 if settings.method == "probe" else settings.steps or epochs * steps_per_epoch
    steps = min(steps, _MOST_EPOCHS * steps_per_epoch) if trial else steps
    interval = math.ceil(steps / 10) if spec.task in ("embed", "pretrain") else steps_per_epoch
    rate = fine_tuning_rate(width) if spec.model.name else 0.128 / width
    warmup = settings.warmup
    return Recipe(
        steps=steps,
        steps_per_epoch=steps_per_epoch,
        steps_per_evaluation=settings.evaluate_every or interval,
        batch_size=batch_size,
        learning_rate=settings.learning_rate or min(HIGHEST_RATE, rate),
        warmup_steps=min(steps, round(warmup if warmup >= 1 else warmup * steps)),
        patience=settings.patience,
        seed=settings.seed,
    )
