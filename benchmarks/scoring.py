"""Steady-state scoring beside tuned peers: from texts to outputs in memory, with models loaded.

Give names from `cases.py` as arguments, to run only those.
"""

import sys
from functools import partial

import cases
import numpy as np
import peers
import timing
import tuning

from textmill.models.folder import FP32, INT8, STUDENT
from textmill.models.scorer import Scorer

ROUNDS = 3
_ENGINES = {"exact": [FP32], "high": [INT8], "fast": [STUDENT, INT8]}


def ours(scorer: Scorer, engines: list[str]) -> peers.Predict:
    engine = scorer.open_engine(engines)
    return lambda texts: engine.run(scorer.tokenizer.tokens(list(zip(texts))))


def compare(name: str) -> tuple[list[list[str]], list[list[str]]]:
    """Rows for the table of speeds, and for that of students."""
    case, (pipeline, folder) = cases.CASES[name], cases.prepare(name)
    data, scorer = case.data(), Scorer(pipeline.status().model_folder)
    shipped = pipeline.store.read().version(pipeline.status().live_version).engines
    texts, outputs = [text for text, _ in data.aside[: case.timed_rows]], {}
    settings = tuning.tuned(folder, data.earlier[: case.timed_rows // 2])
    rivals = {title: peers.PEERS[kind](folder, **each) for title, (kind, each) in settings.items()}
    own = {
        f"textmill `{fidelity}`": ours(
            scorer, [*(each for each in engines if each in shipped), FP32]
        )
        for fidelity, engines in _ENGINES.items()
        if fidelity != "fast" or case.fidelity == "fast"
    }

    def rate(title: str, predict: peers.Predict) -> float:
        return len(texts) / timing.seconds(lambda: outputs.update({title: predict(texts)}))

    for predict in (rivals | own).values():
        predict(data.earlier[:8])
    contenders = {title: partial(rate, title, each) for title, each in (rivals | own).items()}
    rates, tokens = (
        timing.medians_in_turns(contenders, ROUNDS),
        scorer.tokenizer.tokens(list(zip(texts))),
    )
    title, table = f"{case.title}, {tokens.lengths.mean():.0f} tokens", []
    for each, speed in rates.items():
        same = scorer.objective.compare(outputs[tuning.LIBRARY], outputs[each], tokens).same_answer
        ratios = [f"{speed / rates[rival]:.2f}" if each in own else "" for rival in rivals]
        table.append([title * (not table), each, f"{speed:,.1f}", f"{same:.2%}", *ratios])
    return table, [student_figures(name, scorer, shipped)] if case.fidelity == "fast" else []


def student_figures(name: str, scorer: Scorer, shipped: list[str]) -> list[str]:
    """On all rows that were kept aside, since the timed ones are too few to judge 98% by."""
    case = cases.CASES[name]
    texts, labels = zip(*case.data().aside, strict=True)
    tokens = scorer.tokenizer.tokens(list(zip(texts)))
    with scorer.open_engine(shipped) as fast, scorer.open_engine([FP32]) as exact:
        found, expected = fast.start(tokens)(), exact.run(tokens)
    names = np.array(scorer.objective.info.labels)
    shares = (
        np.mean(found.engines == STUDENT),
        scorer.objective.compare(expected, found.outputs, tokens).same_answer,
        *(np.mean(names[each.argmax(axis=1)] == labels) for each in (expected, found.outputs)),
    )
    return [case.title, f"{len(texts):,}", *(f"{each:.1%}" for each in shares)]


def main(names: list[str]) -> None:
    speeds, students = (sum(each, []) for each in zip(*map(compare, names), strict=True))  # noqa: RUF017
    ratios = ["× OpenVINO", "× dynamic int8", "× fp32", "× library"]
    timing.print_table(["case", "contender", "rows/s", "same answer", *ratios], speeds)
    header = ["`fast`", "rows", "by the student", "same answer", "accuracy of fp32", "of `fast`"]
    timing.print_table(header, students)


if __name__ == "__main__":
    main(sys.argv[1:] or list(cases.CASES))
