"""AdamW for the network, with sparse updates of its word embeddings on a CPU."""

from typing import Any

import torch
from torch import Tensor, nn

from textmill.models.network import Network

_WEIGHT_DECAY = 0.01
_MAX_GRADIENT_NORM = 1.0


class Optimizer:
    def __init__(
        self, network: Network, learning_rate: float, precision: torch.dtype = torch.float32
    ) -> None:
        self._on_gpu = network.on_gpu
        # In fp16, small gradients would round to zero.
        self._scaler = torch.amp.GradScaler(
            network.model.device.type, enabled=precision == torch.float16
        )
        words = network.model.get_input_embeddings()
        # A batch touches a few hundred rows of what is often half of all the weights.
        self._sparse: list[Tensor] = []
        # A masked LM also predicts with them, which touches all rows.
        # On a GPU, sparse gradients make the host wait.
        is_tied = network.model.get_output_embeddings() is not None
        if type(words) is nn.Embedding and not is_tied and not self._on_gpu:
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

    @property
    def layout(self) -> list[bool]:
        """Of its state, which fits no optimizer with another."""
        return [bool(self._sparse), self._scaler.is_enabled()]

    def scaled(self, loss: Tensor) -> Tensor:
        return self._scaler.scale(loss)

    def step(self, rate_factor: float) -> Tensor:
        """Clip the gradients, update the weights, and return the gradients' norm."""
        if self._scaler.is_enabled():
            # A process with no rows in its first step has scaled nothing yet.
            self.scaled(self._parameters[0].new_zeros(()))
        for optimizer in self._optimizers:
            self._scaler.unscale_(optimizer)
        for parameter in self._sparse:
            if parameter.grad is not None:
                parameter.grad = parameter.grad.coalesce()
        gradients = [
            p.grad.values() if p.grad.is_sparse else p.grad
            for p in self._parameters
            if p.grad is not None
        ]
        norm = nn.utils.get_total_norm(gradients, foreach=True)
        if self._on_gpu or norm > _MAX_GRADIENT_NORM:
            torch._foreach_mul_(gradients, (_MAX_GRADIENT_NORM / norm).clamp(max=1))
        for group in self._groups():
            group["lr"] = group["peak_lr"] * rate_factor
        for optimizer in self._optimizers:
            self._scaler.step(optimizer)
            optimizer.zero_grad()
        self._scaler.update()
        # The scaler skips a step whose gradients overflow, and lowers its scale.
        return norm.nan_to_num() if self._scaler.is_enabled() else norm

    def state_dict(self) -> list[dict[str, Any]]:
        return [each.state_dict() for each in self._stateful()]

    def load_state_dict(self, states: list[dict[str, Any]]) -> None:
        for each, state in zip(self._stateful(), states, strict=True):
            each.load_state_dict(state)

    def _stateful(self) -> list[Any]:
        return [*self._optimizers, self._scaler]
