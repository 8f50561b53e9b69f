"""The torch half of a task kind."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from torch import Tensor, nn
from torch.nn import functional

from textmill.errors import UserError, did_you_mean
from textmill.models.batch import Floats, Ints, TokenBatch
from textmill.models.examples import Examples, Features
from textmill.models.folder import ModelInfo
from textmill.models.network import Network
from textmill.models.objectives.calibration import best_temperature
from textmill.models.objectives.objective import Evaluation, Objective
from textmill.models.pretrained import Pretrained
from textmill.models.team import Team
from textmill.progress import track
from textmill.spec.schema import Spec
from textmill.spec.training import Train

SOFTENING = 3.0
"""A student learns from logits divided by this, which show more of the less likely answers."""

Encode = Callable[[Features], Floats]


@dataclass(frozen=True)
class Job:
    spec: Spec
    settings: Train
    pretrained: Pretrained
    objective: Objective
    train: Examples
    validation: Examples
    remembering: Callable[[Encode], Encode] = lambda encode: encode
    """Gives a function of the frozen encoder a cache."""

    def with_settings(self, settings: Train) -> Job:
        return replace(
            self, spec=self.spec.model_copy(update={"train": settings}), settings=settings
        )

    def afresh(self) -> Job:
        """A training notes what it finds, such as thresholds, in its objective."""
        objective = type(self.objective)(self.objective.info.model_copy(), self.objective.tokenizer)
        return replace(self, objective=objective)


class Learner(ABC):
    network: Network

    @abstractmethod
    def __init__(self, job: Job) -> None:
        """Make the network to train."""
        self.job, self.rules = job, job.objective.info.tokenization
        self.team = Team()

    @classmethod
    @abstractmethod
    def load(cls, pretrained: Pretrained, info: ModelInfo) -> Network:
        """The network of a folder that textmill wrote for this task."""

    @classmethod
    @abstractmethod
    def adopt(cls, pretrained: Pretrained, spec: Spec, info: ModelInfo) -> Network:
        """The network of a published model. It fills in what `info` lacks, such as the labels."""

    @abstractmethod
    def losses(self, rows: Ints, rng: np.random.Generator) -> Iterator[Tensor]:
        """The parts of a batch's mean loss. Each is propagated back before the next is made."""

    @staticmethod
    def imitation_loss(outputs: Tensor, taught: Tensor) -> Tensor:
        """How far a student's outputs are from the model's, summed."""
        return (outputs - taught).square().sum()

    @property
    def size(self) -> int:
        """The number of rows that an epoch has."""
        return len(self.job.train)

    def start(self, record: Callable[[Evaluation | None], None]) -> None:
        """Prepare the network, and `record` the weights that training has to beat."""
        record(self.evaluate())

    def evaluate(self) -> Evaluation | None:
        job = self.job
        return job.objective.evaluate(self.run, job.validation) if len(job.validation) else None

    def finish(self) -> None:  # noqa: B027 (most kinds have nothing to do)
        """With the best weights in place, complete the objective's `info`."""

    def calibrate(self, head: nn.Module, loss_at: Callable[[float], float]) -> float:
        """Fold the temperature with the least loss into the last layer, and return it."""
        self.job.objective.info.temperature = temperature = best_temperature(loss_at)
        for weights in head.parameters():
            weights.data /= temperature
        return temperature

    def run(self, batch: TokenBatch) -> Floats:
        return self.apply(self.network.outputs, batch)

    def apply(self, function: Callable[[TokenBatch], Tensor], batch: TokenBatch) -> Floats:
        self.network.eval()
        with track("encode", len(batch)) as advance:
            outputs = self.network.within_memory(
                partial(self.network.infer, function, batch, self.rules, advance)
            )
        if not np.isfinite(outputs).all():
            raise FloatingPointError
        return outputs

    def pieces(self, batch: TokenBatch) -> list[Ints]:
        """This process's rows of the batch, in groups that fit in memory."""
        own = np.argsort(batch.lengths, kind="stable")[self.team.rank :: self.team.size]
        groups = batch.take(own).pieces(self.network.tokens_per_pass) if len(own) else []
        return [own[group] for group in groups]

    def class_weights(self, classes: list[str], balanced: Floats) -> Floats:
        given = self.job.settings.class_weights
        if (name := min(set(given or ()) - set(classes), default=None)) is not None:
            raise UserError(
                f"class_weights names {name!r}, which no row has.{did_you_mean(name, classes)}"
            )
        weights = balanced if given == {} else [(given or {}).get(name, 1) for name in classes]
        return np.array(weights, np.float32)


def soft_cross_entropy(outputs: Tensor, taught: Tensor) -> Tensor:
    targets = (taught / SOFTENING).softmax(dim=1)
    return functional.cross_entropy(outputs / SOFTENING, targets, reduction="sum")
