"""Engines: a flat batch of tokens in, a vector for each row, token or mask out."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from textmill.models.batch import Floats, TokenBatch
from textmill.progress import Advance


class Answers(NamedTuple):
    outputs: Floats
    engines: NDArray[np.str_]
    """For each row, the name of the one that answered."""


class Engine(ABC):
    name: str

    @property
    def names(self) -> list[str]:
        """Of all that may answer a row."""
        return [self.name]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def start(self, batch: TokenBatch, advance: Advance | None = None) -> Callable[[], Answers]:
        """Start on a batch, and return a function that waits for its outputs."""

    def run(self, batch: TokenBatch, advance: Advance | None = None) -> Floats:
        return self.start(batch, advance)().outputs
