"""The section on the texts themselves: their lengths and, for embeddings, their distances."""

from collections.abc import Iterator, Sequence

import numpy as np

from textmill.errors import UserError
from textmill.models.objectives.embed.outputs import unit
from textmill.tasks.report.blocks import Chart, axes, bars
from textmill.tasks.report.subject import Subject

_MEASURED_TEXTS, _COMPARED_TEXTS, _BARS, _BANDS = 2000, 200, 20, 40


def texts(subject: Subject, probe: str | None, others: Sequence[str]) -> Iterator[Chart]:
    if (probe or others) and subject.version.task != "embed":
        raise UserError("--probe and --against are for the task `embed`.")
    if sample := subject.sample(_MEASURED_TEXTS):
        yield _lengths(subject, sample)
    if subject.version.task == "embed":
        compared = list(others) or [text for (text,) in sample[:_COMPARED_TEXTS]]
        if len(compared) > (0 if probe else 1):
            yield _distances(subject, probe or compared.pop(0), compared, None if others else _BARS)


def _lengths(subject: Subject, sample: list[tuple[str, ...]]) -> Chart:
    tokens = subject.scorer.tokenizer.encode(sample)
    lengths = tokens["ids"].value_lengths().to_numpy()
    width = int(np.ptp(lengths)) // _BANDS + 1
    starts, counts = np.unique(lengths // width * width, return_counts=True)
    trace = {
        "type": "bar",
        "x": starts.tolist(),
        "y": counts.tolist(),
        "width": 0.9 * width,
        "offset": 0,
    }
    limit = subject.scorer.tokenizer.rules.max_length
    cut = tokens["truncated"].true_count / len(sample)
    note = (
        f"The model reads {limit:,} at a time, and cuts {cut:.1%} of these {len(sample):,} texts."
    )
    return Chart("Token lengths", [trace], axes("tokens", "texts"), note)


def _distances(subject: Subject, probe: str, others: list[str], most: int | None) -> Chart:
    scorer = subject.scorer
    with scorer.open_engine(subject.context.engines_of(subject.version)) as engine:
        vectors = unit(engine.run(scorer.tokenizer.tokens([(text,) for text in (probe, *others)])))
    distances = np.maximum(1 - vectors[1:] @ vectors[0], 0)
    nearest = [
        (others[place], float(distances[place]))
        for place in np.argsort(distances, kind="stable")[:most]
    ]
    note = f"The nearest of {len(others):,} texts to: {probe[:300]}"
    return bars("Distances from a probe text", nearest, "cosine distance", note, wide=True)
