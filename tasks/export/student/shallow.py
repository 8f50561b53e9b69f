"""A student that is the model itself, with some of its layers."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from torch import Tensor, nn

from textmill.models.batch import TokenBatch
from textmill.models.folder import FP32, graph_path
from textmill.models.network import Network
from textmill.tasks.export import quantize
from textmill.tasks.export.portable import export_graphs
from textmill.tasks.export.student.distil import TRACED_ROWS, Student
from textmill.tasks.train.devices import precision_for
from textmill.tasks.train.optimizer import Optimizer
from textmill.tasks.train.recipe import HIGHEST_RATE, fine_tuning_rate

_SHARES = (1 / 2, 2 / 3)
# A student has to move much further than a model that is fine-tuned.
_RATE_FACTOR = 10


def _layers(network: Network) -> nn.ModuleList | None:
    """None where layers share their weights, or differ by their place in the model."""
    config = network.model.config
    if len(set(getattr(config, "layer_types", None) or ())) > 1:
        return None
    return network.encoder_layers()


def depths(network: Network) -> list[int]:
    """The numbers of layers to try, the fewest first."""
    depth = len(_layers(network) or ())
    return sorted({round(depth * share) for share in _SHARES} - {0, depth})


class ShallowStudent(Student):
    batch_size, passes, most_tokens = 32, 4, 500_000

    def __init__(self, teacher: Network, depth: int, calibration: TokenBatch | None) -> None:
        """With rows to calibrate on, its graph is int8."""
        self._network = network = copy.deepcopy(teacher).eval()
        self._calibration = calibration
        layers, config = _layers(network), network.model.config
        assert layers
        self.name, self.cost = (
            f"a student with {depth} of {len(layers)} layers",
            depth / len(layers),
        )
        kept = np.linspace(0, len(layers) - 1, depth).round()
        for index in reversed(range(len(layers))):
            if index not in kept:
                del layers[index]
        config.num_hidden_layers = depth
        rate = min(HIGHEST_RATE, _RATE_FACTOR * fine_tuning_rate(config.hidden_size))
        self._optimizer = Optimizer(network, rate)

    @contextmanager
    def learning(self) -> Iterator[None]:
        with self._network.fast(precision_for(self._network.model.device)):
            yield

    def outputs(self, batch: TokenBatch) -> Tensor:
        return self._network.outputs(batch)

    def step(self, rate_factor: float) -> None:
        self._optimizer.step(rate_factor)

    def export(self, folder: Path) -> Path:
        export_graphs(self._network, TRACED_ROWS, folder)
        if self._calibration is None:
            return graph_path(folder, FP32)
        return quantize.write_int8(folder, quantize.quantize_all(folder, self._calibration))
