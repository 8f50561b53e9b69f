"""All that an interrupted training needs to go on exactly where it was."""

import math
import pickle
import time
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from textmill.files import replacing
from textmill.models.network import Network
from textmill.progress import log
from textmill.tasks.train.optimizer import Optimizer

# Saving may take this share of the time, and no more.
_SAVING_SHARE = 0.02


@dataclass
class TrainingState:
    step: int = 0
    step_seconds: float = 0.0
    """Spent on the steps themselves."""
    losses: list[float] = field(default_factory=list)
    """Of each step since the last evaluation."""
    history: list[dict[str, float]] = field(default_factory=list)
    """The figures of each evaluation. The first is from before any step."""
    best: int = 0
    """A place in `history`."""
    least_error: float = math.inf
    best_weights: dict[str, torch.Tensor] = field(default_factory=dict)


class Checkpoint:
    """One file, replaced whole. Randomness follows from the step, so it needs no saving."""

    def __init__(self, path: Path, least_interval: float = 30.0) -> None:
        self._path, self._least_interval = path, least_interval
        self._due = time.monotonic() + least_interval

    def read(self, optimizer: Optimizer) -> dict[str, Any] | None:
        if not self._path.exists():
            return None
        try:
            # PyTorch writes checksums, but does not read them.
            with zipfile.ZipFile(self._path) as archive:
                if name := archive.testzip():
                    raise zipfile.BadZipFile(name)
            saved = torch.load(self._path, map_location="cpu", weights_only=True)
        except (RuntimeError, OSError, EOFError, pickle.UnpicklingError, zipfile.BadZipFile):
            log.warning("The checkpoint %s is damaged, so training starts again.", self._path)
            return None
        if saved.get("layout") != optimizer.layout:
            log.warning("The checkpoint is from another kind of device, so training starts again.")
            return None
        return dict(saved)

    def save_if_due(self, network: Network, optimizer: Optimizer, state: TrainingState) -> None:
        start = time.monotonic()
        if start < self._due:
            return
        saved = {
            "network": network.state_dict(),
            "optimizer": optimizer.state_dict(),
            "layout": optimizer.layout,
            "state": vars(state),
        }
        with replacing(self._path) as draft, draft.open("wb") as stream:
            torch.save(saved, stream)
        now = time.monotonic()
        self._due = now + max(self._least_interval, (now - start) / _SAVING_SHARE)


def restore(saved: dict[str, Any], network: Network, optimizer: Optimizer) -> TrainingState:
    """This empties `saved`, which is several times the model's size."""
    network.load_state_dict(saved.pop("network"))
    optimizer.load_state_dict(saved.pop("optimizer"))
    return TrainingState(**saved.pop("state"))
