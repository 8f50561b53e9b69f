"""The half of a task kind that needs no torch."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import ClassVar, Literal

import numpy as np
import pyarrow as pa

from textmill.models.backends import Row
from textmill.models.batch import Floats, TokenBatch
from textmill.models.examples import Examples, Run
from textmill.models.folder import ModelInfo
from textmill.models.tokenizer import Tokenizer
from textmill.tally import Tally


@dataclass(frozen=True)
class Evaluation:
    metrics: dict[str, float]
    error: float
    """The weights where this is lowest are the ones that are kept."""
    row_errors: Floats
    """By the main metric, for a paired test of two models."""
    views: dict[str, pa.Table] = field(default_factory=dict)
    """Detailed figures, by the name of their view."""


class Objective(ABC):
    outputs_per: ClassVar[Literal["row", "token", "mask"]] = "row"
    tolerance: ClassVar[float] = 0.01
    """For fidelity `high`: the share of other answers, and the mean difference. 0 bars int8."""
    rows_at_once: ClassVar[int] = 4096
    """As many as there is room for the outputs of."""

    def __init__(self, info: ModelInfo, tokenizer: Tokenizer) -> None:
        self.info, self.tokenizer = info, tokenizer
        self.labels = pa.array(info.labels, pa.string())

    @staticmethod
    def names_in(label: str) -> Iterable[str]:
        """The classes in one row's label. It raises `ValueError` for one that cannot be used."""
        return ()

    @staticmethod
    def output_names(classes: list[str]) -> list[str]:
        """What the network's outputs stand for."""
        return classes

    def visible(self, outputs: Floats) -> Floats:
        """The numbers that users see, such as probabilities for logits."""
        return outputs

    @abstractmethod
    def decode(self, outputs: Floats, batch: TokenBatch, texts: list[Row]) -> dict[str, pa.Array]:
        """The columns that users see."""

    @abstractmethod
    def compare(self, reference: Floats, outputs: Floats, batch: TokenBatch) -> Tally: ...

    @abstractmethod
    def evaluate(self, run: Run, examples: Examples) -> Evaluation: ...


class RowObjective(Objective):
    """One vector of outputs for each row, which a linear head can give."""

    @abstractmethod
    def targets(self, labels: list[str]) -> np.ndarray: ...

    @abstractmethod
    def judge(self, outputs: Floats, targets: np.ndarray) -> Evaluation: ...

    def evaluate(self, run: Run, examples: Examples) -> Evaluation:
        return self.judge(examples.inputs[0].outputs(run), self.targets(examples.labels))


def tally(differences: Floats, changed: float, answers: float | None = None) -> Tally:
    """From each row's difference. An output that is not a number counts as far off."""
    differences = np.nan_to_num(differences, nan=1.0)
    return Tally(
        rows=len(differences),
        answers=len(differences) if answers is None else answers,
        changed=np.nan_to_num(changed, nan=len(differences)),
        difference=differences.sum(),
        squared_difference=np.square(differences).sum(),
    )
