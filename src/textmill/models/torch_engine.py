"""The engine for architectures that PyTorch cannot export to ONNX."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from textmill.models.batch import Floats, TokenBatch
from textmill.models.engine import Engine
from textmill.models.folder import TORCH, ModelInfo
from textmill.models.pretrained import Pretrained
from textmill.progress import Advance


class TorchEngine(Engine):
    name = TORCH

    def __init__(self, folder: Path, device: str) -> None:
        pretrained = Pretrained(folder, str(folder), ModelInfo.read(folder).pairs)
        self._network = pretrained.with_own_head()[0].to("cuda" if device == "cuda" else "cpu")

    def close(self) -> None:
        self._network.cpu()

    def start(self, batch: TokenBatch, advance: Advance | None = None) -> Callable[[], Floats]:
        return partial(self._network.reference_outputs, batch, advance or (lambda _: None))
