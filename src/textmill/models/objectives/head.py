"""Training of a linear head on pooled vectors: a probe first, then fine-tuning from it."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import cast

import numpy as np
import torch
import transformers
from torch import Tensor, nn
from transformers import PreTrainedModel

from textmill.models import sentence_format
from textmill.models.batch import Floats, Ints, TokenBatch
from textmill.models.examples import Features
from textmill.models.folder import ModelInfo
from textmill.models.network import Network
from textmill.models.objectives.learner import Job, Learner
from textmill.models.objectives.objective import Evaluation, RowObjective
from textmill.models.pooled import PooledNetwork
from textmill.models.pretrained import Pretrained
from textmill.models.sentence_format import Normalize, Pooling
from textmill.spec.schema import Spec

_PROBE_ROWS = 20_000
# Fine-tuning starts from the first. A head that already fits the training rows closely leaves the
# encoder no gradient to learn from, and ends up worse.
_INVERSE_PENALTIES = (3.0, 10.0, 30.0, 100.0)
_STRONGER = (1.0, 0.3, 0.1, 0.03)

Head = tuple[Floats, Floats]
"""Weights and biases."""


def fitter(
    fit_head: Callable[[Floats, np.ndarray, float], Head], vectors: Floats, targets: np.ndarray
) -> Callable[[float], Head]:
    """From an inverse penalty to a head for these vectors."""
    # Encoders differ tenfold in how far their vectors spread, and the penalty must not.
    centre = vectors.mean(axis=0)
    spread = max(float(np.sqrt(vectors.var(axis=0).sum())), 1e-6)
    standardized = (vectors - centre) / spread

    def fit(inverse_penalty: float) -> Head:
        weight, bias = fit_head(standardized, targets, inverse_penalty)
        return weight / spread, bias - weight @ centre / spread

    return fit


class _PublishedNetwork(Network):
    """Its own head finds a row by its place in a padded batch."""

    def __init__(self, model: PreTrainedModel, use_segments: bool) -> None:
        super().__init__(model, use_segments)
        self.activation: nn.Module = nn.Identity()

    def _padded(self, **inputs: Tensor) -> Tensor:
        outputs: Tensor = self.activation(super()._padded(**inputs))
        return outputs

    def can_pack(self) -> bool:
        return False

    def outputs(self, batch: TokenBatch) -> Tensor:
        return self._padded(**self.inputs(batch))


class HeadLearner(Learner):
    network: PooledNetwork

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.objective = cast(RowObjective, job.objective)
        self.targets = self.objective.targets(job.train.labels)
        encoder, own = job.pretrained.encoder(), sentence_format.read_pooling(job.pretrained.folder)
        mode = job.spec.pooling or ("cls" if own and own.mode == "cls" else "mean")
        self._head = nn.Linear(encoder.config.hidden_size, len(self.objective.labels) or 1)
        layers = nn.Sequential(Normalize(), nn.Sequential(self._head, nn.Identity()))
        segments = job.pretrained.uses_segments(encoder, self.rules.pairs)
        self.network = PooledNetwork(encoder, segments, Pooling(mode), layers).eval()
        # The head sees unit vectors, which are sqrt(width) times shorter than hidden states.
        self.network.head_rate = math.sqrt(self._head.in_features)
        self._from_probe = not self._compares_texts(is_sentence_model=bool(own))
        if not self._from_probe:
            self._use_first_token()

    def _compares_texts(self, is_sentence_model: bool) -> bool:
        spec = self.job.spec
        suits = spec.task == "regress" or (spec.task == "classify" and not is_sentence_model)
        return suits and spec.pairs and not spec.pooling and self.job.settings.method == "finetune"

    def _use_first_token(self) -> None:
        """BERT's own head for pairs, which pre-training taught to relate two texts."""
        pooler = getattr(getattr(self.network.model, "pooler", None), "dense", None)
        layers = [nn.Sequential(pooler, nn.Tanh())] if pooler else []
        self.network.layers = nn.Sequential(*layers, nn.Sequential(self._head, nn.Identity()))
        self.network.pooling, self.network.head_rate = Pooling("cls"), 1.0

    @classmethod
    def load(cls, pretrained: Pretrained, info: ModelInfo) -> Network:
        if not (pooling := sentence_format.read_pooling(pretrained.folder)):
            return cls._published(pretrained, info)
        encoder = pretrained.encoder()
        layers = nn.Sequential(*sentence_format.read_layers(pretrained.folder, pretrained.name))
        segments = pretrained.uses_segments(encoder, info.tokenization.pairs)
        return PooledNetwork(encoder, segments, pooling, layers).eval()

    @classmethod
    def adopt(cls, pretrained: Pretrained, spec: Spec, info: ModelInfo) -> Network:
        if pretrained.info and pretrained.info.task == info.task:
            info.labels, info.thresholds = pretrained.info.labels, pretrained.info.thresholds
            return cls.load(pretrained, info)
        return cls._published(pretrained, info)

    @classmethod
    def _published(cls, pretrained: Pretrained, info: ModelInfo) -> Network:
        loader = transformers.AutoModelForSequenceClassification
        model, info.labels = pretrained.with_head(loader, "classification")
        network = _PublishedNetwork(model, pretrained.uses_segments(model, info.tokenization.pairs))
        return cls.checked(network.eval(), pretrained, info)

    @classmethod
    @abstractmethod
    def checked(cls, network: Network, pretrained: Pretrained, info: ModelInfo) -> Network:
        """A published model with its own head, once that is known to suit the task."""

    @abstractmethod
    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """Summed over the rows."""

    @abstractmethod
    def fit_head(self, vectors: Floats, targets: np.ndarray, inverse_penalty: float) -> Head: ...

    def losses(self, rows: Ints, rng: np.random.Generator) -> Iterator[Tensor]:
        batch, network = self.job.train.inputs[0].take(rows), self.network
        for piece in self.pieces(batch):
            outputs = network.row_outputs(batch.take(piece), self.rules)
            yield self.loss(outputs, network.tensor(self.targets[rows[piece]])) / len(rows)

    def evaluate(self) -> Evaluation | None:
        return self._as_weighted(found) if (found := super().evaluate()) else None

    def _as_weighted(self, found: Evaluation) -> Evaluation:
        """With class weights, the usual error would prefer a model that ignores them."""
        if self.job.settings.class_weights is None:
            return found
        return replace(found, error=-found.metrics["macro_f1"])

    def start(self, record: Callable[[Evaluation | None], None]) -> None:
        """Record the best head on the frozen encoder, and leave a softer one to fine-tune from."""
        if not self._from_probe:
            record(None)
            return
        job, rows = self.job, np.arange(self.size)
        if job.settings.method == "finetune" and len(rows) > _PROBE_ROWS:
            rows = np.sort(np.random.default_rng(job.settings.seed).permutation(rows)[:_PROBE_ROWS])
        encode = job.remembering(self.vectors)
        fit = fitter(self.fit_head, encode(job.train.inputs[0].subset(rows)), self.targets[rows])
        first = best = fit(_INVERSE_PENALTIES[0])
        evaluation = None
        if len(job.validation):
            held_out = encode(job.validation.inputs[0])
            targets = self.objective.targets(job.validation.labels)

            def judge(head: Head) -> Evaluation:
                return self._as_weighted(
                    self.objective.judge(held_out @ head[0].T + head[1], targets)
                )

            evaluation = judge(first)
            for penalties in (_INVERSE_PENALTIES[1:], _STRONGER):
                for head in map(fit, penalties if best is first else ()):
                    if (measured := judge(head)).error >= evaluation.error:
                        break
                    best, evaluation = head, measured
        self._set_head(best)
        record(evaluation)
        self._set_head(first)

    def vectors(self, features: Features) -> Floats:
        def normalized(batch: TokenBatch) -> Tensor:
            return nn.functional.normalize(self.network.pooled(batch))

        return features.outputs(lambda batch: self.apply(normalized, batch))

    def calibrated_validation(
        self, loss: Callable[[Floats, np.ndarray], float]
    ) -> tuple[Floats, np.ndarray]:
        """Scale the head to the least such loss, and return the validation logits and targets."""
        logits = self.job.validation.inputs[0].outputs(self.run)
        targets = self.objective.targets(self.job.validation.labels)
        if not self.job.settings.calibrate:
            return logits, targets
        temperature = self.calibrate(self._head, lambda each: loss(logits / each, targets))
        return logits / temperature, targets

    def _set_head(self, head: Head) -> None:
        weight, bias = (torch.tensor(each).float() for each in head)
        self._head.load_state_dict({"weight": weight, "bias": bias})
