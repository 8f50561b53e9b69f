"""Looks for the fastest int8 graph that keeps the fidelity contract."""

from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

import numpy as np
import onnx_ir as ir

from textmill.models import fidelity
from textmill.models.batch import Floats, TokenBatch
from textmill.models.engine import OnnxEngine
from textmill.models.folder import FP32, INT8, graph_path
from textmill.models.objectives.objective import Objective
from textmill.progress import log, track
from textmill.tally import Tally
from textmill.tasks.export import graph, quantize
from textmill.tasks.export.calibrate import calibrate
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
    folder: Path, objective: Objective, samples: Samples, reference: Callable[[TokenBatch], Floats]
) -> Tally | None:
    """Leave the int8 graph in the folder and return its check, or None if no candidate passes.

    Each candidate keeps more of the products with the largest predicted error in fp32.
    """
    source, path = graph_path(folder, FP32), graph_path(folder, INT8)
    quantized = quantize.quantize_all(ir.load(source).graph, calibrate(folder, samples.calibration))
    worst_first = sorted(quantized, key=lambda name: -quantized[name].relative_error)
    check_reference = cache(lambda: reference(samples.check))
    with OnnxEngine(folder, FP32) as exact:
        search_reference = exact.run(samples.search)
        errors = samples.validation and objective.evaluate(exact.run, samples.validation).row_errors

    def check(engine: OnnxEngine) -> tuple[Tally, bool]:
        expected = check_reference()
        with track("check int8", len(samples.check)) as advance:
            checked = objective.compare(expected, engine.run(samples.check, advance), samples.check)
        passed = fidelity.is_high(checked, objective.tolerance)
        if passed and samples.validation:
            found = objective.evaluate(engine.run, samples.validation).row_errors
            passed = not fidelity.loses_quality(np.asarray(errors), found)
        return checked, passed

    counts = list(_counts_in_fp32(len(worst_first)))
    for count in counts:
        model = ir.load(source)
        quantize.apply(model.graph, {name: quantized[name] for name in worst_first[count:]})
        graph.save(model, path)
        candidate = f"int8 for {len(worst_first) - count} of {len(worst_first)} inputs"
        with OnnxEngine(folder, INT8) as engine:
            searched = objective.compare(
                search_reference, engine.run(samples.search), samples.search
            )
            too_far = searched.mean_difference > _SEARCH_MARGIN * objective.tolerance
            if too_far and count != counts[-1]:
                log.info("export: %s is too coarse: %s", candidate, searched)
                continue
            checked, passed = check(engine)
        log.info("export: %s %s: %s", candidate, "passes" if passed else "fails", checked)
        if passed:
            return checked
    path.unlink(missing_ok=True)
    return None
