"""An exported model folder, ready to score."""

from collections.abc import Sequence
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path
from typing import cast

import numpy as np
import pyarrow as pa

from textmill.errors import TextmillError
from textmill.models import fidelity
from textmill.models.backends import Row
from textmill.models.batch import TokenBatch
from textmill.models.cascade import Cascade
from textmill.models.engine import Engine
from textmill.models.folder import (
    INEXACT,
    ON_GPU,
    STUDENT,
    TORCH,
    ModelInfo,
    Probes,
    explaining_damage,
)
from textmill.models.gpu import gpu_for
from textmill.models.objectives import objective_class
from textmill.models.onnx_engine import OnnxEngine
from textmill.models.tokenizer import Tokenizer
from textmill.progress import log

# Another processor rounds differently, and int8 turns that into differences of a whole step.
_INT8_PROBE_TOLERANCE = 0.02


def same_tokens(tokenizer: Tokenizer, probes: Probes, folder: Path) -> pa.RecordBatch:
    """The probe texts' tokens, which have to be the ones that the model in `folder` stored."""
    tokens = tokenizer.encode(probes.texts)
    if tokens["ids"].to_pylist() != probes.ids:
        raise TextmillError(
            f"The tokenizer in {folder} no longer gives the token ids that the model was "
            "exported with, so its answers would be wrong. Its files were changed, or the "
            "`tokenizers` or `transformers` package was. Go back to the versions in the "
            "pipeline's manifest.json, or delete that folder and `textmill run` makes a new model."
        )
    return tokens


def new_engine(folder: Path, name: str, threads: int | None = None) -> Engine:
    gpu = gpu_for("cuda" if name in ON_GPU else "cpu")
    if TORCH not in name:
        return OnnxEngine(folder, name, gpu, threads)
    # By name, so that scoring with any other engine loads no torch.
    engine_class = import_module("textmill.models.torch_engine").TorchEngine
    # A GPU's errors say nothing of the folder.
    with nullcontext() if gpu else explaining_damage(folder, "its weights"):
        return cast(Engine, engine_class(folder, name, gpu))


class Scorer:
    def __init__(self, folder: Path, threads: int | None = None) -> None:
        self._folder, self._threads = folder, threads
        info = ModelInfo.read(folder)
        assert info.probes
        self._probes = info.probes
        self.tokenizer = Tokenizer.load(folder, info.tokenization)
        self.objective = objective_class(info.task)(info, self.tokenizer)
        self._probe_tokens = same_tokens(self.tokenizer, self._probes, folder)

    def open_engine(self, candidates: Sequence[str]) -> Engine:
        """The first of these engines that repeats its stored probe outputs on this machine."""
        for place, name in enumerate(candidates):
            engine = new_engine(self._folder, name, self._threads)
            if not self._repeats_probes(name, engine):
                engine.close()
                log.warning(
                    "On this machine, %s does not repeat its outputs, so it is not used.", name
                )
            elif name == STUDENT:
                assert self.objective.info.student
                full = self.open_engine(candidates[place + 1 :])
                return Cascade(engine, full, self.objective, self.objective.info.student.threshold)
            else:
                return engine
        raise TextmillError(f"No graph in {self._folder} gives the outputs that it gave at export.")

    def open_exact(self, candidates: Sequence[str]) -> Engine:
        """The engine that checks the others."""
        return self.open_engine([name for name in candidates if name not in INEXACT])

    def outputs(self, engine: Engine, texts: list[Row]) -> pa.Table:
        """The columns that users see, for one text or more."""
        size, decoded = self.objective.rows_at_once, []
        for rows in (texts[start : start + size] for start in range(0, len(texts), size)):
            batch = self.tokenizer.tokens(rows)
            decoded.append(pa.table(self.objective.decode(engine.run(batch), batch, rows)))
        return pa.concat_tables(decoded)

    def _repeats_probes(self, name: str, engine: Engine) -> bool:
        # Export has no GPU, so such an engine is held to the outputs of fp32.
        probes = self._probes
        stored = np.array(
            probes.exact_outputs if name in ON_GPU else probes.outputs[name], np.float32
        )
        tokens = TokenBatch.from_arrow(self._probe_tokens)
        outputs = engine.run(tokens)[:, : stored.shape[1]]
        if name in INEXACT:
            difference = self.objective.compare(stored, outputs, tokens).mean_difference
            return difference <= _INT8_PROBE_TOLERANCE
        return fidelity.is_exact(self.objective, stored, outputs)
