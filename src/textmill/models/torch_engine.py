"""The engine for architectures that PyTorch cannot export to ONNX."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from textmill.models.batch import Floats, TokenBatch
from textmill.models.engine import Engine
from textmill.models.folder import TORCH, ModelInfo
from textmill.models.objectives import learner_class
from textmill.models.pretrained import Pretrained
from textmill.progress import Advance


class TorchEngine(Engine):
    name = TORCH

    def __init__(self, folder: Path, device: str) -> None:
        info = ModelInfo.read(folder)
        network = learner_class(info.task).load(Pretrained(folder, str(folder)), info)
        self._network = network.to("cuda" if device == "cuda" else "cpu")
        self._rules = info.tokenization

    def close(self) -> None:
        self._network.cpu()

    def start(self, batch: TokenBatch, advance: Advance | None = None) -> Callable[[], Floats]:
        advance = advance or (lambda _: None)
        return partial(self._network.reference_outputs, batch, self._rules, advance)
