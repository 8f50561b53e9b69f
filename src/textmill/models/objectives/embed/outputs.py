"""Embeddings, and the figures that judge them on triplets or on pairs."""

from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from textmill.models.backends import Row
from textmill.models.batch import Floats, Ints, TokenBatch
from textmill.models.examples import Examples, Run
from textmill.models.objectives.figures import (
    correlations,
    number_in,
)
from textmill.models.objectives.main_metric import MainMetric
from textmill.models.objectives.objective import Evaluation, Limits, Objective, tally
from textmill.tally import Tally

NO_SCORE = "null"
SCALE = 20.0
"""Cosines times this are logits."""
_CANDIDATES = 1000


def unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12))


def distinct_rows(examples: Examples, rows: Ints) -> tuple[TokenBatch, Ints]:
    """The texts that differ in their tokens, and each anchor's, positive's and negative's place.

    A row with no negative has its positive there.
    """
    batch = TokenBatch.concat([each.take(rows) for each in examples.inputs])
    seen: dict[bytes, int] = {}
    tokens = np.split(batch.ids, batch.offsets[1:-1])
    firsts = [seen.setdefault(ids.tobytes(), row) for row, ids in enumerate(tokens)]
    kept, places = np.unique(firsts, return_inverse=True)
    return batch.take(kept), places.reshape(len(examples.inputs), len(rows))


def wrong_candidates(anchors: Ints, positives: Ints, texts: int) -> np.ndarray:
    """For each row and text: whether it is the anchor, or is paired with it in any row."""
    linked = np.eye(texts, dtype=bool)
    linked[anchors, positives] = linked[positives, anchors] = True
    excluded = linked[anchors] | linked[positives]
    excluded[np.arange(len(anchors)), positives] = False
    return np.asarray(excluded)


class Outputs(Objective):
    metrics = (
        *("triplet_accuracy_cosine", "triplet_accuracy_manhattan", "triplet_accuracy_euclidean"),
        *("recall_at_1", "mrr", "spearman", "pearson", "loss"),
    )
    high_limits, fast_limits = Limits(0.005, 0.005), Limits(0.03, 0.03)

    @staticmethod
    def names_in(label: str) -> Iterable[str]:
        if label != NO_SCORE:
            number_in(label)
        return ()

    def visible(self, outputs: Floats) -> Floats:
        # The mean of a long text's windows is shorter than they are.
        return unit(outputs) if self.info.unit_length else outputs

    def decode(self, outputs: Floats, batch: TokenBatch, texts: list[Row]) -> dict[str, pa.Array]:
        values = self.visible(outputs).ravel()
        return {"embedding": pa.FixedSizeListArray.from_arrays(values, outputs.shape[1])}

    def compare(self, reference: Floats, outputs: Floats, batch: TokenBatch) -> Tally:
        """The agreement is the mean cosine with fp32."""
        difference = np.maximum(1 - (unit(reference) * unit(outputs)).sum(axis=1), 0)
        return tally(difference, difference.sum())

    def evaluate(self, run: Run, examples: Examples) -> Evaluation:
        found = []
        for rows in np.array_split(np.arange(len(examples)), -(-len(examples) // _CANDIDATES)):
            batch, places = distinct_rows(examples, rows)
            found.append(_measure(self.visible(run(batch)), *places))
        of_rows = {name: np.concatenate([each[name] for each in found]) for name in found[0]}
        if examples.labels[0] != NO_SCORE:
            return _judge_scores(of_rows["cosine"], np.array(list(map(number_in, examples.labels))))
        # A negative that the tokenizer makes the same as the positive is a tie, and so a miss.
        _, positives, negatives = (each.keys for each in examples.inputs)
        triplets = of_rows["told_apart"]
        if positives is not None:
            triplets = pc.not_equal(positives, negatives).to_numpy()
        ranks = of_rows["rank"] + (triplets & ~of_rows["told_apart"])
        figures = {"recall_at_1": float((ranks == 1).mean()), "mrr": float((1 / ranks).mean())}
        if not triplets.any():
            main = MainMetric.mean("recall_at_1", ranks == 1)
            return Evaluation(figures, -figures["mrr"], ranks.astype(float), main=main)
        gaps = {name: of_rows[f"{name}_gap"][triplets] for name in _DISTANCES}
        accuracies = {f"triplet_accuracy_{name}": float((gaps[name] > 0).mean()) for name in gaps}
        # Accuracy soon reaches 100%, and the loss goes on telling weights apart.
        loss = float(np.logaddexp(0, -SCALE * gaps["cosine"]).mean())
        return Evaluation(
            {**accuracies, **figures, "loss": loss},
            loss,
            1.0 * (gaps["cosine"] <= 0),
            main=MainMetric.mean("triplet_accuracy_cosine", gaps["cosine"] > 0),
        )


_DISTANCES: dict[str, Callable[[Floats, Floats], Floats]] = {
    "cosine": lambda a, b: 1 - (unit(a) * unit(b)).sum(axis=1),
    "manhattan": lambda a, b: np.abs(a - b).sum(axis=1),
    "euclidean": lambda a, b: np.linalg.norm(a - b, axis=1),
}


def _measure(
    vectors: Floats, anchors: Ints, positives: Ints, negatives: Ints
) -> dict[str, np.ndarray]:
    """Figures for each row. A rank is that of its positive, among all positives and negatives."""
    cosines = unit(vectors[anchors]) @ unit(vectors).T
    own = cosines[np.arange(len(anchors)), positives]
    rivals = np.isin(np.arange(len(vectors)), [positives, negatives])
    rivals = rivals & ~wrong_candidates(anchors, positives, len(vectors))
    anchor, positive, negative = vectors[anchors], vectors[positives], vectors[negatives]
    return {
        "cosine": own,
        "rank": ((cosines >= own[:, None]) & rivals).sum(axis=1),
        "told_apart": negatives != positives,
        **{
            f"{name}_gap": far(anchor, negative) - far(anchor, positive)
            for name, far in _DISTANCES.items()
        },
    }


def _judge_scores(cosines: Floats, scores: Floats) -> Evaluation:
    from scipy.stats import rankdata

    figures = correlations(cosines, scores)
    return Evaluation(
        figures,
        -figures.get("spearman", 0),
        np.abs(rankdata(cosines) - rankdata(scores)),
        main=MainMetric.correlation("spearman", cosines, scores),
    )
