"""The likely pieces for each `[MASK]`, and the figures on held-out text."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from textmill.fingerprint import fingerprint
from textmill.models.backends import Row
from textmill.models.batch import Floats, Ints, TokenBatch, offsets_of
from textmill.models.examples import Examples, Run
from textmill.models.framing import count_outputs
from textmill.models.objectives.figures import (
    log_softmax,
    softmax,
)
from textmill.models.objectives.main_metric import MainMetric
from textmill.models.objectives.objective import Evaluation, Objective, tally
from textmill.models.objectives.pretrain.masking import IGNORED, Masker
from textmill.models.objectives.pretrain.sequences import Sequences
from textmill.spec.modelling import Masking
from textmill.tally import Tally

_CANDIDATES = 5
_EVALUATED_SEQUENCES, _TOKENS_AT_ONCE = 500, 2048
_CANDIDATE = pa.struct({"piece": pa.string(), "probability": pa.float32()})


def held_out_rows(sequences: Sequences, max_length: int) -> Iterator[Ints]:
    """A few at a time, since each mask has an output for every piece of the vocabulary."""
    rows = np.random.default_rng(0).permutation(len(sequences))[:_EVALUATED_SEQUENCES]
    size = max(_TOKENS_AT_ONCE // max_length, 1)
    return (rows[start : start + size] for start in range(0, len(rows), size))


class Outputs(Objective):
    metrics = ("masked_accuracy", "loss")
    outputs_per = "mask"
    # Among thousands of pieces, the first is too close to the second for int8 to agree on it.
    always_exact = True
    rows_at_once = 64

    def visible(self, outputs: Floats) -> Floats:
        return softmax(outputs)

    def decode(self, outputs: Floats, batch: TokenBatch, texts: list[Row]) -> dict[str, pa.Array]:
        rules, pieces = self.tokenizer.rules, self.tokenizer.pieces
        probabilities = softmax(outputs)[:, : len(pieces)]
        probabilities[:, rules.special_ids] = 0
        best = np.sort(np.argpartition(probabilities, -_CANDIDATES, axis=1)[:, -_CANDIDATES:])
        order = np.argsort(-np.take_along_axis(probabilities, best, 1), axis=1, kind="stable")
        best = np.take_along_axis(best, order, 1)
        candidates = [
            [(pieces[each], of_mask[each]) for each in ids]
            for ids, of_mask in zip(best, probabilities, strict=True)
        ]
        filled = batch.ids.copy()
        filled[batch.ids == rules.mask_id] = best[:, 0]
        rows = np.split(filled, batch.offsets[1:-1])
        bodies = (ids[len(rules.prefix) : len(ids) - len(rules.suffix)].tolist() for ids in rows)
        return {
            "prediction": pa.array(map(self.tokenizer.decode, bodies), pa.string()),
            "candidates": pa.ListArray.from_arrays(
                offsets_of(count_outputs(batch, rules)), pa.array(candidates, pa.list_(_CANDIDATE))
            ),
        }

    def compare(self, reference: Floats, outputs: Floats, batch: TokenBatch) -> Tally:
        difference = np.abs(softmax(reference) - softmax(outputs)).max(axis=1)
        return tally(difference, (reference.argmax(axis=1) != outputs.argmax(axis=1)).sum())

    def evaluate(self, run: Run, examples: Examples) -> Evaluation:
        """With the same masks each time and for any settings, and all of them `[MASK]`."""
        rules, rng = self.tokenizer.rules, np.random.default_rng(0)
        sequences = Sequences(examples.inputs[0], rules, in_halves=False)
        masker, losses, right = Masker(self.tokenizer, Masking()), [], []
        for batch in map(sequences.whole, held_out_rows(sequences, rules.max_length)):
            masked = masker.hide(batch, masker.choose(batch, rng), None)
            labels = masked.marks["label"][masked.ids == rules.mask_id]
            logits, labels = run(masked)[labels != IGNORED], labels[labels != IGNORED]
            losses += (-log_softmax(logits)[np.arange(len(labels)), labels]).tolist()
            right += (logits.argmax(axis=1) == labels).tolist()
        if not losses:
            return Evaluation({}, 0.0, np.zeros(0))
        units = fingerprint(self.tokenizer.pieces, rules.max_length, len(losses))
        figures = {"loss": float(np.mean(losses)), "masked_accuracy": float(np.mean(right))}
        return Evaluation(
            figures,
            figures["loss"],
            np.array(losses),
            main=MainMetric.mean("masked_accuracy", np.array(right)),
            units=units,
        )
