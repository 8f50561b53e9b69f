"""AdamW for the network, with sparse updates of its word embeddings."""

from typing import Any

import torch
from torch import Tensor, nn

from textmill.models.network import Network

_WEIGHT_DECAY = 0.01
_MAX_GRADIENT_NORM = 1.0


class Optimizer:
    def __init__(self, network: Network, learning_rate: float) -> None:
        words = network.model.get_input_embeddings()
        # A batch touches a few hundred rows of what is often half of all the weights.
        self._sparse: list[Tensor] = []
        # A masked LM also predicts with them, which touches all rows.
        if type(words) is nn.Embedding and network.model.get_output_embeddings() is None:
            words.sparse = True
            self._sparse = [words.weight]
        in_encoder = set(network.model.base_model.parameters())
        dense = [p for p in network.parameters() if p not in set(self._sparse)]
        encoder, head = ([p for p in dense if (p in in_encoder) == each] for each in (True, False))
        groups: list[dict[str, Any]] = [
            {"params": [p for p in encoder if p.ndim > 1], "weight_decay": _WEIGHT_DECAY},
            {"params": [p for p in encoder if p.ndim <= 1]},
            {"params": head, "lr": learning_rate * network.head_rate},
        ]
        self._parameters = list(network.parameters())
        self._optimizers: list[torch.optim.Optimizer] = [
            torch.optim.AdamW(groups, lr=learning_rate, weight_decay=0.0, fused=True)
        ]
        if self._sparse:
            self._optimizers.append(torch.optim.SparseAdam(self._sparse, lr=learning_rate))
        for group in self._groups():
            group["peak_lr"] = group["lr"]

    def _groups(self) -> list[dict[str, Any]]:
        return [group for optimizer in self._optimizers for group in optimizer.param_groups]

    def step(self, rate_factor: float) -> float:
        """Clip the gradients, update the weights, and return the gradients' norm."""
        for parameter in self._sparse:
            if parameter.grad is not None:
                parameter.grad = parameter.grad.coalesce()
        gradients = [
            p.grad.values() if p.grad.is_sparse else p.grad
            for p in self._parameters
            if p.grad is not None
        ]
        norm = float(nn.utils.get_total_norm(gradients, foreach=True))
        if norm > _MAX_GRADIENT_NORM:
            torch._foreach_mul_(gradients, _MAX_GRADIENT_NORM / norm)
        for group in self._groups():
            group["lr"] = group["peak_lr"] * rate_factor
        for optimizer in self._optimizers:
            optimizer.step()
            optimizer.zero_grad()
        return norm

    def state_dict(self) -> list[dict[str, Any]]:
        return [optimizer.state_dict() for optimizer in self._optimizers]

    def load_state_dict(self, states: list[dict[str, Any]]) -> None:
        for optimizer, state in zip(self._optimizers, states, strict=True):
            optimizer.load_state_dict(state)
