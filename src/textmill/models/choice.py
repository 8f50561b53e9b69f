"""Picks the fastest engine that keeps the fidelity contract on this host."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import onnxruntime

from textmill.cores import usable_cores
from textmill.errors import UserError
from textmill.files import replacing
from textmill.fingerprint import fingerprint
from textmill.models import fidelity
from textmill.models.batch import TokenBatch
from textmill.models.engine import Engine
from textmill.models.folder import INEXACT
from textmill.models.gpu import gpu_for
from textmill.models.scorer import Scorer
from textmill.progress import log

_ON_THE_CPU = "cpu"


@dataclass(frozen=True)
class Candidates:
    device: str
    on_cpu: tuple[str, ...]
    """Export has ranked and checked these."""
    on_gpu: tuple[str, ...]
    records: Path
    """A folder for what each kind of host measured with this model."""


def open_fastest(
    scorer: Scorer, candidates: Candidates, sample: Callable[[], TokenBatch] | None
) -> Engine:
    """`sample` gives rows to check on. With too few, a GPU is not worth starting for `auto`."""
    gpu = gpu_for(candidates.device)
    if not gpu or (candidates.device == "auto" and not sample):
        return scorer.open_engine(candidates.on_cpu)
    libraries = [onnxruntime.__version__, onnxruntime.get_device(), metadata.version("torch")]
    allowed = [candidates.device, candidates.on_cpu, candidates.on_gpu]
    record = (
        candidates.records / f"{fingerprint(gpu.name, usable_cores(), libraries, allowed)}.json"
    )
    speeds = dict.fromkeys((name for name in candidates.on_gpu if name not in INEXACT), 0.0)
    try:
        speeds = json.loads(record.read_bytes())
    except (FileNotFoundError, ValueError):
        if sample:
            speeds, is_whole = _measure(scorer, candidates, sample())
            if is_whole:
                with replacing(record) as draft:
                    draft.write_text(json.dumps(speeds))
    for name in sorted(speeds, key=lambda name: -speeds[name]):
        with _passing_over(name):
            return _open(scorer, candidates, name)
    if candidates.device == "auto":
        return scorer.open_engine(candidates.on_cpu)
    raise UserError(
        f"score.device is cuda, but no engine works on the {gpu.name}. See `textmill doctor`."
    )


@contextmanager
def _passing_over(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The errors of CUDA's libraries have no base class of their own.
        log.info("score: %s is not used: %s", name, str(error).partition("\n")[0])


def _open(scorer: Scorer, candidates: Candidates, name: str) -> Engine:
    return scorer.open_engine(candidates.on_cpu if name == _ON_THE_CPU else [name])


def rows_per_second(engine: Engine, rows: TokenBatch) -> float:
    start = time.perf_counter()
    engine.run(rows)
    return len(rows) / (time.perf_counter() - start)


def _measure(
    scorer: Scorer, candidates: Candidates, rows: TokenBatch
) -> tuple[dict[str, float], bool]:
    """Rows a second by engine, of those that pass, and whether a GPU's engine was among them."""
    objective, speeds = scorer.objective, {}
    with scorer.open_exact(candidates.on_cpu) as exact:
        expected = exact.run(rows)
    names = [
        name for name in candidates.on_gpu if name not in INEXACT or not objective.always_exact
    ]
    for name in [*names, *[_ON_THE_CPU] * (candidates.device == "auto")]:
        with _passing_over(name), _open(scorer, candidates, name) as engine:
            # A GPU picks its kernels in the first run.
            outputs = expected if name == _ON_THE_CPU else engine.run(rows)
            speed = rows_per_second(engine, rows)
            checked = objective.compare(expected, outputs, rows)
            passes = fidelity.is_exact(objective, expected, outputs) or (
                name in INEXACT and fidelity.keeps(checked, objective.high_limits)
            )
            verdict = f"{speed:,.0f} rows/s" if passes else f"misses the contract: {checked}"
            log.info("score: %s on this host: %s", engine.name, verdict)
            if passes:
                speeds[name] = speed
    return speeds, any(name != _ON_THE_CPU for name in speeds)
