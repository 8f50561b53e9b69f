"""What differs between task kinds: targets, loss, metrics and output columns.

Each kind is a folder with `outputs.py`, which scoring uses and which imports no torch, and
`learning.py`, its torch half.
"""

from __future__ import annotations

from collections.abc import Iterator
from importlib import import_module
from typing import TYPE_CHECKING, Protocol, cast

if TYPE_CHECKING:
    import pyarrow as pa
    from numpy import bool_
    from numpy.typing import NDArray
    from torch import Tensor

    from textmill.models.batch import Floats, Ints

_FOLDERS = {"classify": "textmill.models.objectives.classify"}


class Objective(Protocol):
    error_metric: str
    """The epoch where this metric is lowest is the one that is kept."""

    def decode(self, outputs: Floats) -> dict[str, pa.Array]:
        """The columns that users see."""

    def compare(self, reference: Floats, outputs: Floats) -> tuple[NDArray[bool_], Floats]:
        """For each row: whether the answer is the same, and how far the outputs are apart."""

    def correct(self, outputs: Floats, targets: Ints) -> NDArray[bool_]:
        """For each row, whether the answer is right."""

    def metrics(self, outputs: Floats, targets: Ints) -> dict[str, float]:
        """Figures by name."""

    def breakdowns(self, outputs: Floats, targets: Ints) -> dict[str, pa.Table]:
        """Detailed figures, by the name of their view."""


class Learning(Protocol):
    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Summed over the rows."""

    def fit_heads(
        self, outputs: int, vectors: Floats, targets: Ints, /
    ) -> Iterator[dict[str, Tensor]]:
        """Heads on frozen vectors, ever less regularized. Fine-tuning takes the first."""


def objective_for(task: str, labels: list[str]) -> Objective:
    return cast(Objective, import_module(f"{_FOLDERS[task]}.outputs").Outputs(labels))


def learning_for(task: str) -> Learning:
    return cast(Learning, import_module(f"{_FOLDERS[task]}.learning"))
