"""Looks for the fastest int8 graph that keeps the fidelity contract."""

from collections.abc import Iterator
from pathlib import Path

from textmill.models.batch import Floats
from textmill.models.folder import INT8, graph_path
from textmill.models.objectives.objective import Objective
from textmill.models.onnx_engine import OnnxEngine
from textmill.progress import log
from textmill.tally import Tally
from textmill.tasks.export import quantize
from textmill.tasks.export.judge import Judge
from textmill.tasks.export.samples import Samples

# The mean difference tracks the share of changed answers, and is far steadier on a few rows. This
# margin keeps a graph that would only just pass from failing on the nights that follow.
_SEARCH_MARGIN = 0.75
_MOST_IN_FP32 = 0.75


def _counts_in_fp32(inputs: int) -> Iterator[int]:
    count, most = 0, int(inputs * _MOST_IN_FP32)
    while count < most:
        yield count
        count = max(count + 1, round(count * 1.7))
    if inputs:
        yield most


def search_int8(
    folder: Path, objective: Objective, samples: Samples, exact: Floats, judge: Judge
) -> Tally | None:
    """Leave the int8 graph in the folder and return its check, or None if no candidate passes.

    Each candidate keeps more of the products with the largest predicted error in fp32. `exact`
    has fp32's outputs for the search rows.
    """
    quantized = quantize.quantize_all(folder, samples.calibration)
    worst_first = sorted(quantized, key=lambda name: -quantized[name].relative_error)
    counts = list(_counts_in_fp32(len(worst_first)))
    for count in counts:
        quantize.write_int8(folder, {name: quantized[name] for name in worst_first[count:]})
        candidate = f"int8 for {len(worst_first) - count} of {len(worst_first)} inputs"
        with OnnxEngine(folder, INT8) as engine:
            searched = objective.compare(exact, engine.run(samples.search), samples.search)
            too_far = searched.mean_difference > _SEARCH_MARGIN * objective.high_limits.difference
            if too_far and count != counts[-1]:
                log.info("export: %s is too coarse: %s", candidate, searched)
            elif checked := judge.check(engine, objective.high_limits, candidate):
                return checked
    graph_path(folder, INT8).unlink(missing_ok=True)
    return None
