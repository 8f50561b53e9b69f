"""The half of a task kind that needs no torch."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np
import pyarrow as pa

from textmill.models.backends import Row
from textmill.models.batch import Floats, TokenBatch
from textmill.models.examples import Examples, Run
from textmill.models.folder import ModelInfo
from textmill.models.objectives.main_metric import MainMetric
from textmill.models.tokenizer import Tokenizer
from textmill.tally import Tally

_NEVER = 20.0
"""A logit that is this far below the others is never chosen."""


@dataclass(frozen=True)
class Evaluation:
    metrics: dict[str, float]
    error: float
    """The weights where this is lowest are the ones that are kept."""
    row_errors: Floats
    """By the main metric, for a paired test of two models."""
    details: Callable[[], dict[str, pa.Table]] = dict
    """Tables by name, which only a version's report needs. `held_out` has a row for each row."""
    main: MainMetric | None = None
    units: str = "rows"
    """What `row_errors` are of. Two models can be paired only if this is equal."""


@dataclass(frozen=True)
class Limits:
    """How far outputs may be from fp32's."""

    changed: float
    """The share of other answers."""
    difference: float = math.inf
    """The mean difference."""
    sides: int = 1
    """An F1 counts each answer on both sides, which are not two pieces of evidence."""

    @property
    def bounds_a_mean(self) -> bool:
        return math.isfinite(self.difference)


class Objective(ABC):
    metrics: ClassVar[tuple[str, ...]]
    """The names of all that it may report, the main one first."""
    outputs_per: ClassVar[Literal["row", "token", "mask"]] = "row"
    high_limits: ClassVar[Limits] = Limits(0.01, 0.01)
    fast_limits: ClassVar[Limits] = Limits(0.02)
    always_exact: ClassVar[bool] = False
    picks_labels: ClassVar[bool] = False
    """Whether its answer is a choice of labels for the whole row."""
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

    def sureness(self, outputs: Floats, batch: TokenBatch) -> Floats:
        """For each row, how clear its answer is. Where that cannot be told, all rows are alike."""
        return np.where(np.isfinite(outputs).all(axis=1), 0.0, np.nan)

    @abstractmethod
    def decode(self, outputs: Floats, batch: TokenBatch, texts: list[Row]) -> dict[str, pa.Array]:
        """The columns that users see."""

    @abstractmethod
    def compare(self, reference: Floats, outputs: Floats, batch: TokenBatch) -> Tally: ...

    @abstractmethod
    def evaluate(self, run: Run, examples: Examples) -> Evaluation: ...

    def gist(self, columns: pa.Table) -> dict[str, pa.Array]:
        """Of decoded rows: one `prediction` and one `confidence` each, where the task has them."""
        return {}

    def grade(self, columns: pa.Table, labels: list[str]) -> dict[str, float]:
        """The metrics of decoded rows, where the task can tell them from those."""
        return {}


class RowObjective(Objective):
    """One vector of outputs for each row, which a linear head can give."""

    @abstractmethod
    def targets(self, labels: list[str]) -> np.ndarray: ...

    @abstractmethod
    def judge(self, outputs: Floats, targets: np.ndarray) -> Evaluation: ...

    def strength(self, outputs: Floats, answer: Floats) -> Floats:
        """How strongly each row of outputs gives what the outputs `answer` put first."""
        return outputs[:, answer.argmax()]

    @abstractmethod
    def undecode(self, columns: pa.Table) -> Floats:
        """Outputs that `decode` would turn into these columns."""

    def evaluate(self, run: Run, examples: Examples) -> Evaluation:
        return self._judge_labels(examples.inputs[0].outputs(run), examples.labels)

    def grade(self, columns: pa.Table, labels: list[str]) -> dict[str, float]:
        return self._judge_labels(self.undecode(columns), labels).metrics

    def _judge_labels(self, outputs: Floats, labels: list[str]) -> Evaluation:
        """A class that the model does not know is one that it never predicts."""
        info, names = self.info, {name for label in set(labels) for name in self.names_in(label)}
        if not (unknown := sorted(names - set(info.labels))):
            return self.judge(outputs, self.targets(labels))
        wider = info.model_copy(update={"labels": info.labels + unknown})
        wider.thresholds = info.thresholds and info.thresholds + [0.5] * len(unknown)
        never = np.full((len(outputs), len(unknown)), min(outputs.min(), 0) - _NEVER)
        found = type(self)(wider, self.tokenizer)._judge_labels(np.hstack([outputs, never]), labels)
        # These two would rest on the made-up logits.
        del found.metrics["loss"]
        found.metrics.pop("auc", None)
        return found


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
