"""The engine for architectures that PyTorch cannot export to ONNX."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from textmill.models.batch import TokenBatch
from textmill.models.engine import Answers, Engine
from textmill.models.folder import TORCH, ModelInfo
from textmill.models.objectives import learner_class
from textmill.models.pretrained import Pretrained
from textmill.models.threads import limit_library_threads
from textmill.progress import Advance


class TorchEngine(Engine):
    name = TORCH

    def __init__(self, folder: Path, device: str) -> None:
        limit_library_threads()
        info = ModelInfo.read(folder)
        network = learner_class(info.task).load(Pretrained(folder, str(folder)), info)
        self._network = network.to("cuda" if device == "cuda" else "cpu")
        self._rules = info.tokenization

    def close(self) -> None:
        self._network.cpu()

    def start(self, batch: TokenBatch, advance: Advance | None = None) -> Callable[[], Answers]:
        def compute() -> Answers:
            outputs = self._network.reference_outputs(
                batch, self._rules, advance or (lambda _: None)
            )
            return Answers(outputs, np.full(len(batch), self.name))

        return compute
