"""The processes that train one model together. Each takes its share of every batch."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed, nn

T = TypeVar("T")


@dataclass
class Team:
    rank: int = 0
    size: int = 1
    local_rank: int = 0
    """Among the processes of its machine."""
    _gathered: Tensor | None = field(default=None, repr=False)

    @property
    def leads(self) -> bool:
        """The leader alone evaluates, decides and saves."""
        return self.rank == 0

    def from_leader(self, value: T) -> T:
        values = [value]
        if self.size > 1:
            distributed.broadcast_object_list(values, device=torch.device("cpu"))
        return values[0]

    def total(self, values: Tensor) -> Tensor:
        if self.size > 1:
            distributed.all_reduce(values)
        return values

    def total_once(self, values: Tensor) -> Tensor:
        """Once in a step, even if this process repeats the step for want of memory."""
        if self._gathered is None or self.size == 1:
            self._gathered = self.total(values)
        return self._gathered.detach()

    def gradient_sharing(self, network: nn.Module) -> Callable[[], None]:
        """Give all the leader's weights, and return what averages a step's gradients."""
        if self.size == 1:
            return lambda: None
        shared = nn.parallel.DistributedDataParallel(_LastPass(network), forward_sync_buffers=False)

        def share() -> None:
            self._gathered = None
            shared().backward()

        return share


class _LastPass(nn.Module):
    """Adds nothing to the gradients, and has DistributedDataParallel exchange them.

    Before it, processes may make different numbers of passes, or none, or run out of memory.
    """

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network
        tables = (each for each in network.modules() if isinstance(each, nn.Embedding))
        self._sparse = {each.weight for each in tables if each.sparse}

    def forward(self) -> Tensor:
        weights = [each for each in self.network.parameters() if each.requires_grad]
        nothing = [
            torch.empty(0, each.shape[1]).to_sparse(1).sparse_resize_(each.shape, 1, 1)
            if each in self._sparse
            else None
            for each in weights
        ]
        result: Tensor = _Touch.apply(nothing, *weights)  # type: ignore[no-untyped-call]
        return result


class _Touch(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, gradients: list[Tensor | None], *weights: Tensor) -> Tensor:
        context.gradients = gradients
        return weights[0].new_zeros(())

    @staticmethod
    def backward(context: Any, *_: Tensor) -> tuple[Tensor | None, ...]:
        return None, *context.gradients
