"""Losses on triplets, on pairs against the rest of the batch, and on pairs with a score."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from textmill.errors import UserError
from textmill.models import sentence_format
from textmill.models.batch import Ints
from textmill.models.folder import ModelInfo
from textmill.models.objectives.embed.outputs import (
    NO_SCORE,
    SCALE,
    distinct_rows,
    wrong_candidates,
)
from textmill.models.objectives.figures import number_in
from textmill.models.objectives.learner import Job, Learner
from textmill.models.pooled import PooledNetwork
from textmill.models.pretrained import Pretrained
from textmill.models.sentence_format import Normalize, Pooling
from textmill.spec.schema import Spec


class Learning(Learner):
    network: PooledNetwork

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.network = self.adopt(job.pretrained, job.spec, job.objective.info)
        scored = job.train.labels[0] != NO_SCORE
        self._loss = job.spec.loss or ("cosine" if scored else "in_batch")
        if scored != (self._loss == "cosine"):
            raise UserError("Pairs with a score need `loss: cosine`, and that loss needs a score.")
        if scored:
            scores = np.array([number_in(label) for label in job.train.labels], np.float32)
            if not np.ptp(scores):
                raise UserError(f"All training rows have the same score, {scores[0]:g}.")
            in_range = np.abs(scores).max() <= 1
            self._scores = scores if in_range else (scores - scores.min()) / np.ptp(scores)
        _, positives, negatives = job.train.inputs
        if self._loss == "triplet" and positives.keys and positives.keys.equals(negatives.keys):
            raise UserError("`loss: triplet` needs a column `negative`.")

    @classmethod
    def load(cls, pretrained: Pretrained, info: ModelInfo) -> PooledNetwork:
        return _network(pretrained, info, None, None)

    @classmethod
    def adopt(cls, pretrained: Pretrained, spec: Spec, info: ModelInfo) -> PooledNetwork:
        return _network(pretrained, info, spec.pooling, spec.normalize)

    @staticmethod
    def imitation_loss(outputs: Tensor, taught: Tensor) -> Tensor:
        """The directions, and the lengths where vectors are not normalized."""
        return ((outputs - taught).square().sum(dim=1) / taught.square().sum(dim=1)).sum()

    def losses(self, rows: Ints, rng: np.random.Generator) -> Iterator[Tensor]:
        batch, places = distinct_rows(self.job.train, rows)
        pieces = self.pieces(batch)
        if len(pieces) == 1 and self.team.size == 1:
            yield self._batch_loss(self.network.row_outputs(batch, self.rules), rows, places)
            return
        # The loss needs all vectors at once. Each piece is run again for its share of the gradient.
        network, first_seed = self.network, int(rng.integers(1 << 62)) + (self.team.rank << 32)

        def encode(number: int) -> Tensor:
            torch.manual_seed(first_seed + number)
            return network.row_outputs(batch.take(pieces[number]), self.rules)

        with torch.no_grad():
            # A process with no rows still has to know how wide the vectors are.
            own = [encode(number) for number in range(len(pieces))]
            like = own[0] if own else network.row_outputs(batch.take(np.arange(1)), self.rules)
            vectors = like.new_zeros(len(batch), like.shape[1])
            for piece, found in zip(pieces, own, strict=True):
                vectors[network.tensor(piece)] = found
        vectors = self.team.total_once(vectors).requires_grad_()
        (gradient,) = torch.autograd.grad(loss := self._batch_loss(vectors, rows, places), vectors)
        yield loss.detach() / self.team.size
        for number, piece in enumerate(pieces):
            product = (encode(number) * gradient[network.tensor(piece)]).sum()
            yield product - product.detach()

    def _batch_loss(self, vectors: Tensor, rows: Ints, places: Ints) -> Tensor:
        tensor, spec = self.network.tensor, self.job.spec
        anchor, positive, negative = vectors[tensor(places)]
        if self._loss == "cosine":
            cosines = functional.cosine_similarity(anchor, positive)
            return functional.mse_loss(cosines, tensor(self._scores[rows]))
        if self._loss == "triplet":
            near, far = (_distance(spec.distance, anchor, each) for each in (positive, negative))
            has_negative = tensor(places[1] != places[2])
            return (functional.relu(near - far + spec.margin) * has_negative).mean()
        logits = SCALE * functional.normalize(anchor) @ functional.normalize(vectors).T
        excluded = wrong_candidates(places[0], places[1], len(vectors))
        excluded |= ~np.isin(np.arange(len(vectors)), places[1:])
        return functional.cross_entropy(
            logits.masked_fill(tensor(excluded), -torch.inf), tensor(places[1])
        )


def _distance(name: str, first: Tensor, second: Tensor) -> Tensor:
    if name == "cosine":
        return 1 - functional.cosine_similarity(first, second)
    return functional.pairwise_distance(first, second, p=1 if name == "manhattan" else 2)


def _network(
    pretrained: Pretrained, info: ModelInfo, mode: str | None, normalize: bool | None
) -> PooledNetwork:
    """As the folder has it, but for what is given. A plain encoder gets the normalized mean."""
    own, rules = sentence_format.read_pooling(pretrained.folder), info.tokenization
    layers: list[nn.Module] = [Normalize()]
    if own and (not pretrained.info or pretrained.info.task == "embed"):
        layers = sentence_format.read_layers(pretrained.folder, pretrained.name)
    pooling = own or Pooling()
    pooling = replace(pooling, mode=mode or pooling.mode)
    sentence_format.require_known(pooling, pretrained.name)
    if rules.prompt and not pooling.include_prompt:
        prompt_alone = pretrained.tokenizer(rules).tokens([("",)])
        pooling = replace(pooling, skipped_tokens=len(prompt_alone.ids) - len(rules.suffix))
    normalized = bool(layers) and isinstance(layers[-1], Normalize)
    info.unit_length = normalized if normalize is None else normalize
    layers = layers[: len(layers) - normalized] + [Normalize()] * info.unit_length
    encoder = pretrained.encoder()
    segments = pretrained.uses_segments(encoder, pairs=False)
    network = PooledNetwork(encoder, segments, pooling, nn.Sequential(*layers)).eval()
    network.output_name = "sentence_embedding"
    return network
