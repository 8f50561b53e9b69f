"""A student that reads only tokens and pairs of neighbouring tokens."""

from pathlib import Path

import torch
from torch import Tensor, nn

from textmill.models.batch import TokenBatch
from textmill.tasks.export.portable import trace
from textmill.tasks.export.student.distil import TRACED_ROWS, Student

_WIDTH, _VECTOR_LENGTH, _TOKEN_DROPOUT = 128, 3.0, 0.1
_TABLE_RATE, _LAYER_RATE = 0.02, 0.01


class _Reader(nn.Module):
    """From a vector for each token to the outputs."""

    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.pair, self.head = nn.Linear(2 * _WIDTH, _WIDTH), nn.Linear(_WIDTH, outputs)
        self.bias = nn.Parameter(torch.zeros(_WIDTH))

    def forward(self, vectors: Tensor, mask: Tensor) -> Tensor:
        before = nn.functional.pad(vectors, (0, 0, 1, 0))[:, :-1]
        vectors = vectors + self.pair(torch.cat([vectors, before], dim=2)).relu() / 2
        weights = mask[..., None].float()
        pooled = (vectors * weights).sum(1) / weights.sum(1).sqrt()
        outputs: Tensor = self.head((pooled + self.bias).relu())
        return outputs


class _Exported(nn.Module):
    def __init__(self, table: Tensor, reader: _Reader) -> None:
        super().__init__()
        self.table, self.reader = nn.Embedding.from_pretrained(table), reader

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        outputs: Tensor = self.reader(self.table(input_ids), attention_mask)
        return outputs


class PairStudent(Student):
    """A token's vector starts from the model's own, so that words of no lesson mean something."""

    name, cost = "a student on token pairs", 0.02
    batch_size, passes, most_tokens = 128, 8, 6_000_000

    def __init__(self, word_vectors: Tensor, outputs: int) -> None:
        centred = word_vectors - word_vectors.mean(0)
        self._words = centred * (_VECTOR_LENGTH / centred.norm(dim=1).mean())
        self._projection = nn.Linear(word_vectors.shape[1], _WIDTH, bias=False)
        zeros = torch.zeros(len(word_vectors), _WIDTH)
        self._learned = nn.Embedding.from_pretrained(zeros, freeze=False, sparse=True)
        self._reader = _Reader(outputs)
        layers = [*self._projection.parameters(), *self._reader.parameters()]
        self._optimizers = {
            torch.optim.SparseAdam([self._learned.weight]): _TABLE_RATE,
            torch.optim.Adam(layers, fused=True): _LAYER_RATE,
        }

    def _vectors(self, ids: Tensor) -> Tensor:
        vectors: Tensor = self._projection(self._words[ids]) + self._learned(ids)
        return vectors

    def outputs(self, batch: TokenBatch) -> Tensor:
        inputs = _inputs(batch)
        ids, places = inputs["input_ids"].unique(return_inverse=True)
        kept = torch.rand(*places.shape, 1) >= _TOKEN_DROPOUT
        vectors = nn.functional.embedding(places, self._vectors(ids)) * kept / (1 - _TOKEN_DROPOUT)
        outputs: Tensor = self._reader(vectors, inputs["attention_mask"])
        return outputs

    def step(self, rate_factor: float) -> None:
        for optimizer, rate in self._optimizers.items():
            optimizer.param_groups[0]["lr"] = rate * rate_factor
            optimizer.step()
            optimizer.zero_grad()

    def export(self, folder: Path) -> Path:
        with torch.no_grad():
            table = self._vectors(torch.arange(len(self._words)))
        return trace(_Exported(table, self._reader).eval(), _inputs(TRACED_ROWS), "logits", folder)


def _inputs(batch: TokenBatch) -> dict[str, Tensor]:
    padded = batch.padded()
    return {name: torch.as_tensor(padded[name]) for name in ("input_ids", "attention_mask")}
