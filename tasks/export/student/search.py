"""Looks for the cheapest student that keeps the contract, with the threshold to trust it from."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx_ir as ir
import torch

from textmill.models import fidelity, framing
from textmill.models.batch import Floats, TokenBatch
from textmill.models.cascade import Cascade, outputs_of_rows
from textmill.models.engine import Engine
from textmill.models.folder import FP32, INT8, STUDENT, StudentInfo, graph_path
from textmill.models.network import Network
from textmill.models.objectives.objective import Objective
from textmill.models.onnx_engine import OnnxEngine
from textmill.progress import log, track
from textmill.tally import Tally
from textmill.tasks.export.judge import Judge
from textmill.tasks.export.portable import NoGraphError
from textmill.tasks.export.samples import Samples
from textmill.tasks.export.student.distil import Lessons, Student, distil
from textmill.tasks.export.student.pairs import PairStudent
from textmill.tasks.export.student.shallow import ShallowStudent, depths

_MOST_COST = 0.8
"""Of the student and the rows that it passes on, as a share of the model's cost."""
_SHARE_STEP = 0.01
# Where the check fails, the student is tried again with these shares of its rows.
_RETREATS = (1.0, 0.95, 0.85)


@dataclass(frozen=True)
class _HeldOut:
    """The rows that a threshold is chosen on."""

    rows: TokenBatch
    exact: Floats
    full: Floats


def search_student(
    folder: Path,
    network: Network,
    objective: Objective,
    full_engine: str,
    samples: Samples,
    judge: Judge,
) -> Tally | None:
    """Leave a student in the folder and in `objective.info`, and return its check, if one pays."""
    assert samples.student
    if not _suits_pairs(objective) and not depths(network):
        return None
    info, rows, path = objective.info, samples.student.threshold, graph_path(folder, STUDENT)
    with OnnxEngine(folder, full_engine) as full, OnnxEngine(folder, FP32) as exact:
        taught = framing.split(samples.student.lessons, info.tokenization).batch
        lessons = Lessons(taught, _run(full, taught, "outputs for the student"))
        expected = _run(exact, rows, FP32)
        found = expected if full_engine == FP32 else _run(full, rows, full_engine)
        held_out = _HeldOut(rows, expected, found)
        calibration = samples.calibration if full_engine == INT8 else None
        for student in _candidates(network, objective, lessons, calibration):
            distil(student, lessons, info)
            try:
                _store(student, folder, objective)
            except NoGraphError as error:
                log.warning("export: %s has no graph. %s", student.name, error)
                continue
            with OnnxEngine(folder, STUDENT) as engine:
                for chosen, measured in _thresholds(student, engine, objective, held_out):
                    cascade = Cascade(engine, full, objective, chosen.threshold)
                    title = f"{student.name}, for {chosen.share:.0%} of the rows,"
                    if checked := judge.check(cascade, objective.fast_limits, title, measured):
                        info.student = chosen
                        return checked
    for file in folder.glob(f"{path.name}*"):
        file.unlink()
    return None


def _run(engine: Engine, rows: TokenBatch, title: str) -> Floats:
    with track(title, len(rows)) as advance:
        return engine.run(rows, advance)


def _suits_pairs(objective: Objective) -> bool:
    """What two texts say of each other, or a word of its neighbours, takes attention."""
    return objective.picks_labels and not objective.info.tokenization.pairs


def _candidates(
    network: Network, objective: Objective, lessons: Lessons, calibration: TokenBatch | None
) -> Iterator[Student]:
    torch.manual_seed(0)
    if _suits_pairs(objective):
        vectors = network.model.get_input_embeddings().get_parameter("weight").detach()
        yield PairStudent(vectors, lessons.outputs.shape[1])
    else:
        yield from (ShallowStudent(network, each, calibration) for each in depths(network))


def _store(student: Student, folder: Path, objective: Objective) -> None:
    """As one graph with weights of its own."""
    scratch, path = folder / ".draft-student", graph_path(folder, STUDENT)
    # A killed export may have left one.
    shutil.rmtree(scratch, ignore_errors=True)
    try:
        objective.info.write(scratch)
        ir.save(ir.load(student.export(scratch)), path, external_data=f"{path.name}.data")
    finally:
        shutil.rmtree(scratch)


def _thresholds(
    student: Student, engine: Engine, objective: Objective, held_out: _HeldOut
) -> Iterator[tuple[StudentInfo, Tally]]:
    """The lowest one that keeps the contract beyond sampling error, and then safer ones."""
    rows, outputs = held_out.rows, engine.run(held_out.rows)
    sureness = np.nan_to_num(objective.sureness(outputs, rows), nan=-1.0)

    def for_share(share: float) -> StudentInfo:
        threshold = float(np.quantile(sureness, 1 - share, method="higher"))
        # The student saves time by the token.
        share = float(np.average(sureness >= threshold, weights=rows.lengths))
        return StudentInfo(threshold=threshold, share=share)

    def measure(chosen: StudentInfo) -> Tally:
        own = outputs_of_rows(objective, rows, sureness >= chosen.threshold)
        merged = np.where(own[:, None], outputs, held_out.full)
        return objective.compare(held_out.exact, merged, rows)

    least = student.cost + 1 - _MOST_COST
    shares = np.arange(1, least, -_SHARE_STEP).tolist()
    safe = (
        s for s in shares if fidelity.surely_keeps(measure(for_share(s)), objective.fast_limits)
    )
    most = next(safe, 0)
    tries = {(each := for_share(most * kept)).threshold: each for kept in _RETREATS if most}
    paying = [each for each in tries.values() if each.share >= least]
    if not paying:
        log.info("export: %s does not pay. Alone, it has %s", student.name, measure(for_share(1)))
    yield from ((each, measure(each)) for each in paying)
