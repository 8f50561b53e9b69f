"""Each token's logits to entities with character spans, and the figures that judge them."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from textmill.models.backends import Row
from textmill.models.batch import Floats, TokenBatch
from textmill.models.examples import Examples, Run
from textmill.models.objectives.calibration import Calibration, Claims
from textmill.models.objectives.figures import (
    f1_figures,
    held_out_table,
    lead,
    softmax,
)
from textmill.models.objectives.main_metric import MainMetric
from textmill.models.objectives.objective import Evaluation, Limits, Objective, tally
from textmill.models.objectives.tag.labels import OUTSIDE, Entity, entities_in, parse_tag
from textmill.models.words import words_of
from textmill.tally import Tally

_ENTITY = pa.struct(
    {
        "text": pa.string(),
        "label": pa.string(),
        "start": pa.int32(),
        "end": pa.int32(),
        "confidence": pa.float32(),
    }
)
_CERTAIN = 100.0
_Found = dict[Entity, float]
"""A row's entities, with the confidence of each."""


class Outputs(Objective):
    metrics = ("entity_f1", "macro_f1", "precision", "recall", "ece")
    outputs_per = "token"
    rows_at_once = 1024
    high_limits, fast_limits = Limits(0.01, 0.01, sides=2), Limits(0.02, sides=2)

    @staticmethod
    def names_in(label: str) -> Iterable[str]:
        return [entity.label for entity in entities_in(label)]

    @staticmethod
    def output_names(classes: list[str]) -> list[str]:
        return [OUTSIDE, *(f"{place}-{name}" for name in classes for place in "BI")]

    def visible(self, outputs: Floats) -> Floats:
        return softmax(outputs)

    def sureness(self, outputs: Floats, batch: TokenBatch) -> Floats:
        """That of the least clear word. A row with no word has no entity, whatever the outputs."""
        firsts, least = (
            words_of(batch.marks, self.info.whole_links)[0],
            np.full(len(batch), _CERTAIN),
        )
        np.minimum.at(least, batch.row_of_token[firsts], lead(outputs[firsts]))
        return least

    def entities(self, outputs: Floats, batch: TokenBatch) -> list[_Found]:
        found: list[_Found] = [{} for _ in range(len(batch))]
        firsts, ends = words_of(batch.marks, self.info.whole_links)
        if not len(firsts):
            return found
        probabilities, rows = softmax(outputs[firsts]), batch.row_of_token[firsts]
        names, opens, closes = zip(*map(parse_tag, self.info.labels), strict=True)
        tags = probabilities.argmax(axis=1)
        kinds = np.array([names.index(name) for name in names])[tags]
        breaks = np.array(opens)[tags[1:]] | np.array(closes)[tags[:-1]]
        runs = np.flatnonzero(
            np.append(True, breaks | (np.diff(kinds) != 0) | (np.diff(rows) != 0))
        )
        sizes = np.diff(runs, append=len(tags))
        confidences = np.add.reduceat(probabilities.max(axis=1), runs) / sizes
        spans = batch.marks["start"][firsts[runs]], ends[runs + sizes - 1]
        columns = (each.tolist() for each in (rows[runs], kinds[runs], *spans, confidences))
        for row, kind, start, end, confidence in zip(*columns, strict=True):
            if names[kind]:
                found[row][Entity(start, end, names[kind])] = confidence
        return found

    def decode(self, outputs: Floats, batch: TokenBatch, texts: list[Row]) -> dict[str, pa.Array]:
        rows = [
            [(text[e.start : e.end], e.label, e.start, e.end, sure) for e, sure in found.items()]
            for (text,), found in zip(texts, self.entities(outputs, batch), strict=True)
        ]
        return {"entities": pa.array(rows, pa.list_(_ENTITY))}

    def compare(self, reference: Floats, outputs: Floats, batch: TokenBatch) -> Tally:
        firsts = words_of(batch.marks, self.info.whole_links)[0]
        of_words = np.abs(softmax(reference[firsts]) - softmax(outputs[firsts])).max(axis=1)
        rows, count = batch.row_of_token[firsts], len(batch)
        means = np.bincount(rows, of_words, count) / np.maximum(np.bincount(rows, None, count), 1)
        sides = list(
            zip(self.entities(reference, batch), self.entities(outputs, batch), strict=True)
        )
        changed = sum(len(a.keys() ^ b.keys()) for a, b in sides)
        return tally(means, changed, sum(len(a) + len(b) for a, b in sides))

    def gist(self, columns: pa.Table) -> dict[str, pa.Array]:
        """The first entity's label, and the confidence in the least sure one."""
        rows = columns["entities"].to_pylist()
        least = [min((each["confidence"] for each in row), default=1.0) for row in rows]
        first = [row[0]["label"] if row else "" for row in rows]
        return {"prediction": pa.array(first), "confidence": pa.array(least)}

    def grade(self, columns: pa.Table, labels: list[str]) -> dict[str, float]:
        found = [
            {Entity(*map(each.get, Entity._fields)): each["confidence"] for each in row}
            for row in columns["entities"].to_pylist()
        ]
        return _judge({1.0: found}, labels, None).metrics

    def evaluate(self, run: Run, examples: Examples) -> Evaluation:
        temperature = self.info.temperature
        found: dict[float, list[_Found]] = {1.0: [], temperature or 1.0: []}
        for _, batch in examples.inputs[0].batches(self.rows_at_once):
            outputs = run(batch)
            for factor, rows in found.items():
                rows += self.entities(outputs * factor, batch)
        return _judge(found, examples.labels, temperature)


def claims_of(rows: list[_Found], expected: list[set[Entity]]) -> Claims:
    """An entity is right if its label and both ends are."""
    confidences = [sure for row in rows for sure in row.values()]
    right = [each in true for row, true in zip(rows, expected, strict=True) for each in row]
    return np.array(confidences, float), np.array(right, bool)


def _judge(
    by_factor: dict[float, list[_Found]], labels: list[str], temperature: float | None
) -> Evaluation:
    """`by_factor` has the entities for logits times 1, and times the temperature."""
    expected = [set(entities_in(label)) for label in labels]
    pairs = list(zip(expected, map(set, by_factor[1.0]), strict=True))
    hits = Counter(each.label for true, found in pairs for each in true & found)
    predicted = Counter(each.label for _, found in pairs for each in found)
    support = Counter(each.label for true in expected for each in true)
    names = sorted(predicted | support)
    overall, by_class = f1_figures(
        pa.array(names, pa.string()),
        *(np.array([each[name] for name in names], int) for each in (hits, predicted, support)),
    )
    calibration = Calibration(lambda factor: claims_of(by_factor[factor], expected), temperature)
    figures = {"entity_f1": overall.pop("micro_f1"), **overall, **calibration.errors()}
    errors = np.array([len(true ^ found) for true, found in pairs], float)

    def details() -> dict[str, pa.Table]:
        given = (_listed(found) for _, found in pairs)
        return {
            "class_metrics": by_class,
            "calibration": calibration.table(),
            "held_out": held_out_table(map(_listed, expected), given, errors),
        }

    row_hits = np.array([len(true & found) for true, found in pairs])
    main = MainMetric.f1("entity_f1", row_hits, errors)
    return Evaluation(figures, -figures["entity_f1"], errors, details, main)


def _listed(entities: set[Entity]) -> str:
    return ", ".join(f"{each.label} [{each.start}:{each.end}]" for each in sorted(entities))
