"""Engines: a flat batch of tokens in, a vector for each row, token or mask out."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from textmill.cores import usable_cores
from textmill.models.batch import Floats, Ints, TokenBatch
from textmill.models.folder import ModelInfo, graph_path
from textmill.models.framing import Runs
from textmill.models.sessions import CPU, CUDA, open_session
from textmill.progress import Advance

# On a CPU, a run of this many tokens stays in the cache.
_TOKEN_BUDGETS = {CPU: 512, CUDA: 16_384}
_LEAST_TOKENS_IN_A_RUN = 64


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


class OnnxEngine(Engine):
    def __init__(self, folder: Path, name: str, device: str = "cpu") -> None:
        self.name, self._rules = name, ModelInfo.read(folder).tokenization
        self.session = open_session(graph_path(folder, name), device)
        self._inputs = [each.name for each in self.session.get_inputs()]
        self._token_budget = _TOKEN_BUDGETS[self.session.get_providers()[0]]
        self._threads = ThreadPoolExecutor(usable_cores(), "textmill-engine")

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)

    def all_outputs(self, batch: TokenBatch) -> list[Floats]:
        """Every output of the graph, for rows of one length."""
        padded = batch.padded()
        return list(self.session.run(None, {name: padded[name] for name in self._inputs}))

    def start(self, batch: TokenBatch, advance: Advance | None = None) -> Callable[[], Answers]:
        # A small batch is still spread over all cores.
        share = max(len(batch.ids) // usable_cores(), _LEAST_TOKENS_IN_A_RUN)
        runs = Runs(batch, self._rules, min(self._token_budget, share))

        def compute(group: Ints) -> Floats:
            return self.all_outputs(runs.tokens(group))[0]

        futures = [self._threads.submit(compute, group) for group in runs.groups]

        def wait() -> Answers:
            outputs = []
            for group, future in zip(runs.groups, futures, strict=True):
                outputs.append(future.result())
                if advance:
                    advance(runs.rows_in(group))
            return Answers(runs.join(outputs), np.full(len(batch), self.name))

        return wait
