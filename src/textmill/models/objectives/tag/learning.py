"""A tag for each word, learned at its first token."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import cast

import numpy as np
import transformers
from torch import Tensor, nn
from torch.nn import functional

from textmill.errors import UserError
from textmill.models import framing
from textmill.models.batch import Ints, TokenBatch
from textmill.models.folder import ModelInfo
from textmill.models.network import Network
from textmill.models.objectives.calibration import doubt
from textmill.models.objectives.learner import Job, Learner, soft_cross_entropy
from textmill.models.objectives.objective import Evaluation
from textmill.models.objectives.tag.labels import entities_in, parse_tag
from textmill.models.objectives.tag.outputs import Outputs, claims_of
from textmill.models.pretrained import Pretrained
from textmill.models.words import INSIDE_LINK, words_of
from textmill.spec.schema import Spec

_IGNORED = -100
_HEAD_RATE = 10.0
_CALIBRATION_ROWS = 5000
_LOADER = transformers.AutoModelForTokenClassification


class Learning(Learner):
    imitation_loss = staticmethod(soft_cross_entropy)

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        tags = job.objective.info.labels
        model = job.pretrained.weights(_LOADER, num_labels=len(tags))[0]
        # A head that the base model has is for other tags, even if it has as many.
        self._head = cast(nn.Linear, model.classifier)
        self._head.reset_parameters()
        self.network = Network(model, job.pretrained.uses_segments(model, pairs=False))
        self.network.head_rate = _HEAD_RATE
        self._first_tag = {
            str(parse_tag(tags[place]).label): place for place in range(1, len(tags), 2)
        }
        self._entities = [entities_in(label) for label in job.train.labels]
        job.objective.info.whole_links = not self._labels_parts_of_links()
        counts = Counter(entity.label for row in self._entities for entity in row)
        balanced = np.array(
            [max(counts.values()) / (counts[name] or 1) for name in self._first_tag]
        )
        weights = self.class_weights(list(self._first_tag), balanced)
        self._weights = np.append(np.float32(1), np.repeat(weights, 2))

    def _labels_parts_of_links(self) -> bool:
        """As where the entity in `#Paris` is `Paris`."""
        for rows, batch in self.job.train.inputs[0].batches():
            inner = np.flatnonzero(batch.marks["word"] == INSIDE_LINK)
            places = zip(rows[batch.row_of_token[inner]], batch.marks["start"][inner], strict=True)
            if any(start in each[:2] for row, start in places for each in self._entities[row]):
                return True
        return False

    @classmethod
    def load(cls, pretrained: Pretrained, info: ModelInfo) -> Network:
        model, info.labels = pretrained.with_head(_LOADER, "tagging")
        return Network(model, pretrained.uses_segments(model, pairs=False)).eval()

    @classmethod
    def adopt(cls, pretrained: Pretrained, spec: Spec, info: ModelInfo) -> Network:
        # A classifier of whole texts has weights of the same names and shapes.
        if not any(
            "TokenClassif" in name for name in pretrained.config.architectures or ["TokenClassif"]
        ):
            raise UserError(
                f"The model {pretrained.name} has no trained tagging head. Add a `train:` section, "
                "or name a model for token classification."
            )
        info.whole_links = bool(pretrained.info and pretrained.info.whole_links)
        return cls.load(pretrained, info)

    def start(self, record: Callable[[Evaluation | None], None]) -> None:
        record(None)

    def losses(self, rows: Ints, rng: np.random.Generator) -> Iterator[Tensor]:
        batch, network = self.job.train.inputs[0].take(rows), self.network
        windows = framing.split(replace(batch, marks={"tag": self._tags(batch, rows)}), self.rules)
        tags = np.where(windows.kept, windows.batch.marks["tag"], _IGNORED)
        batch = replace(windows.batch, marks={"tag": tags})
        total = max(float(self._weights[tags[tags != _IGNORED]].sum()), 1.0)
        for piece in map(batch.take, self.pieces(batch)):
            targets, weights = network.tensor(piece.marks["tag"]), network.tensor(self._weights)
            yield (
                functional.cross_entropy(network.outputs(piece), targets, weights, reduction="sum")
                / total
            )

    def finish(self) -> None:
        """Fit the confidence of whole entities, which is what users see. Most words are in none."""
        objective = cast(Outputs, self.job.objective)
        validation = self.job.validation.first(_CALIBRATION_ROWS)
        if not len(validation) or not self.job.settings.calibrate:
            return
        batch = validation.inputs[0].take(np.arange(len(validation)))
        logits = self.run(batch)
        expected = [set(entities_in(label)) for label in validation.labels]

        def loss_at(temperature: float) -> float:
            found = objective.entities(logits / temperature, batch)
            confidences, right = claims_of(found, expected)
            likely = np.abs(right - doubt(len(right)))
            sure = confidences.clip(max=1 - 1e-12)
            return -float((likely * np.log(sure) + (1 - likely) * np.log1p(-sure)).mean())

        if any(objective.entities(logits, batch)):
            self.calibrate(self._head, loss_at)

    def _tags(self, batch: TokenBatch, rows: Ints) -> Ints:
        firsts, ends = words_of(batch.marks, self.job.objective.info.whole_links)
        starts, bounds = batch.marks["start"][firsts], np.searchsorted(firsts, batch.offsets)
        tags = np.full(len(batch.ids), _IGNORED)
        tags[firsts] = 0
        for row, low, high in zip(rows, bounds, bounds[1:], strict=False):
            for entity in self._entities[row]:
                first = low + np.searchsorted(ends[low:high], entity.start, side="right")
                covered = firsts[first : low + np.searchsorted(starts[low:high], entity.end)]
                tags[covered] = self._first_tag[entity.label] + (np.arange(len(covered)) > 0)
        return tags
