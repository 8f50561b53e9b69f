"""Teaches a student the model's own outputs, on rows that need no labels."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from textmill.models.batch import Floats, TokenBatch, offsets_of, ranges
from textmill.models.folder import ModelInfo
from textmill.models.framing import count_outputs
from textmill.models.objectives import learner_class
from textmill.progress import track
from textmill.tasks.train.recipe import rate_factor

_WARMUP_SHARE, _LEAST_STEPS, _TOKENS_PER_PASS = 0.05, 200, 2048
TRACED_ROWS = TokenBatch(np.zeros(7, int), np.zeros(7, int), np.array([0, 3, 7]))


@dataclass(frozen=True)
class Lessons:
    rows: TokenBatch
    """None is longer than the model takes."""
    outputs: Floats


class Student(ABC):
    name: str
    cost: float
    """Of a row, as a share of the model's."""
    batch_size: ClassVar[int]
    passes: ClassVar[int]
    most_tokens: ClassVar[int]
    """Over all passes."""

    @contextmanager
    def learning(self) -> Iterator[None]:
        yield

    @abstractmethod
    def outputs(self, batch: TokenBatch) -> Tensor: ...

    @abstractmethod
    def step(self, rate_factor: float) -> None:
        """Apply the gradients, and clear them."""

    @abstractmethod
    def export(self, folder: Path) -> Path:
        """Write graphs to a folder that has the model's `ModelInfo`, and return the one to use."""


def distil(student: Student, lessons: Lessons, info: ModelInfo) -> None:
    rows, size, loss = lessons.rows, student.batch_size, learner_class(info.task).imitation_loss
    counts = count_outputs(rows, info.tokenization)
    starts, rng = offsets_of(counts), np.random.default_rng(0)
    steps = max(student.passes * len(rows) // size, _LEAST_STEPS)
    steps = min(steps, max(int(student.most_tokens / rows.lengths.mean()) // size, 1))
    passes = -(-steps * size // len(rows))
    order = np.concatenate([rng.permutation(len(rows)) for _ in range(passes)])
    with student.learning(), track("distil", steps, "steps") as advance:
        for step in range(steps):
            chosen = order[step * size : (step + 1) * size]
            for piece in (chosen[each] for each in rows.take(chosen).pieces(_TOKENS_PER_PASS)):
                taught = torch.as_tensor(lessons.outputs[ranges(starts[piece], counts[piece])])
                (loss(student.outputs(rows.take(piece)), taught) / counts[chosen].sum()).backward()
            student.step(rate_factor(step, steps, round(_WARMUP_SHARE * steps)))
            advance(1)
