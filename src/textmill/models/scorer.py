"""An exported model folder, ready to score."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from textmill.errors import TextmillError
from textmill.models import fidelity
from textmill.models.batch import TokenBatch
from textmill.models.engine import Engine
from textmill.models.folder import INT8, ModelInfo
from textmill.models.objectives import objective_for
from textmill.models.tokenizer import Tokenizer
from textmill.progress import log

# Another processor rounds differently, and int8 turns that into differences of a whole step.
_INT8_PROBE_TOLERANCE = 0.02


class Scorer:
    def __init__(self, folder: Path, device: str = "cpu") -> None:
        self._folder, self._device = folder, device
        info = ModelInfo.read(folder)
        assert info.probes
        self.pairs, self._probes = info.pairs, info.probes
        self.tokenizer = Tokenizer.load(folder, info.max_length, info.truncation_side)
        self.objective = objective_for(info.task, info.labels)
        self._probe_tokens = self.tokenizer.encode(self._probes.texts)
        if self._probe_tokens["ids"].to_pylist() != self._probes.ids:
            raise TextmillError(
                f"The tokenizer in {folder} no longer gives the token ids that the model was "
                "exported with, so its answers would be wrong. Its files were changed, or the "
                "`tokenizers` or `transformers` package was. Go back to the versions in the "
                "pipeline's manifest.json, or train again."
            )

    def open_engine(self, candidates: Sequence[str]) -> Engine:
        """The first of these engines that repeats its stored probe outputs on this machine."""
        for name in candidates:
            if name == INT8 and self._device == "cuda":
                continue
            engine = Engine(self._folder, name, self._device)
            if self._repeats_probes(name, engine):
                return engine
            engine.close()
            log.warning("On this machine, %s does not repeat its outputs, so it is not used.", name)
        raise TextmillError(f"No graph in {self._folder} gives the outputs that it gave at export.")

    def _repeats_probes(self, name: str, engine: Engine) -> bool:
        stored = np.array(self._probes.outputs[name], np.float32)
        outputs = engine.run(TokenBatch.from_arrow(self._probe_tokens))
        if name == INT8:
            difference = fidelity.tally(self.objective, stored, outputs).mean_difference
            return difference <= _INT8_PROBE_TOLERANCE
        return fidelity.is_exact(self.objective, stored, outputs)
