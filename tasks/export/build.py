"""Builds a model folder's graphs, and measures each against the PyTorch fp32 model."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from textmill.models import fidelity, framing
from textmill.models.batch import Floats, TokenBatch
from textmill.models.folder import (
    FP32,
    INT8,
    PORTABLE,
    STUDENT,
    TORCH,
    ModelInfo,
    Probes,
)
from textmill.models.network import Network
from textmill.models.objectives import objective_class
from textmill.models.onnx_engine import OnnxEngine
from textmill.models.scorer import new_engine
from textmill.models.tokenizer import Tokenizer
from textmill.progress import Advance, log
from textmill.tally import Tally
from textmill.tasks.export.judge import Judge
from textmill.tasks.export.portable import NoGraphError, export_graphs
from textmill.tasks.export.probes import long_texts, probe_texts
from textmill.tasks.export.samples import Samples
from textmill.tasks.export.search import search_int8
from textmill.tasks.export.speeds import Speeds
from textmill.tasks.export.student.search import search_student

_ROWS_FOR_A_FALLBACK = 32
# A masked LM has an output for each piece of its vocabulary.
_PROBE_OUTPUTS = 4096


@dataclass(frozen=True)
class Shipped:
    engines: list[str]
    """The one to use, then ever safer ones."""
    check: Tally

    def after(self, engine: str, check: Tally | None) -> "Shipped":
        """With a faster engine in front, if it passed."""
        return Shipped([engine, *self.engines], check) if check else self


class Builder:
    def __init__(self, network: Network, folder: Path) -> None:
        self._network, self._folder, self.speeds = network, folder, Speeds()
        self._info = info = ModelInfo.read(folder)
        self._rules = info.tokenization
        self._texts = info.probes.texts if info.probes else probe_texts(self._rules)
        self.tokenizer = Tokenizer.load(folder, info.tokenization)
        self.objective = objective_class(info.task)(info, self.tokenizer)
        self._probe_tokens = self.tokenizer.encode(self._texts)
        self._probes = TokenBatch.from_arrow(self._probe_tokens)

    def build(self, samples: Samples, try_int8: bool, earlier: Shipped | None = None) -> Shipped:
        """The graphs of `earlier` stay as they are. `samples.student` asks for a student."""
        try:
            shipped = self._graphs(samples, try_int8, earlier)
        except NoGraphError as error:
            if self._info.probes:
                raise
            log.warning("export: %s It scores with PyTorch, which is slower.", error)
            for path in self._folder.glob("model*.onnx*"):
                path.unlink()
            shipped = Shipped([TORCH], Tally(rows=len(self._probes)))
        kept = earlier.engines if earlier else []
        self._store_probes([name for name in shipped.engines if name not in kept])
        return shipped

    def _graphs(self, samples: Samples, try_int8: bool, shipped: Shipped | None) -> Shipped:
        folder, network, objective = self._folder, self._network, self.objective
        if not shipped:
            export_graphs(network, framing.split(self._probes, self._rules).batch, folder)
        judge, int8 = Judge(folder, objective, samples, self._reference, self.speeds), None
        if try_int8:
            with OnnxEngine(folder, FP32) as engine:
                searched = engine.run(samples.search)
            self._info.spread = float(searched.std()) or 1.0
            int8 = search_int8(folder, objective, samples, searched, judge)
        if not shipped:
            wanted = min(fidelity.LEAST_CHECK_ROWS, objective.rows_at_once)
            real = np.arange(len(samples.check))[: _ROWS_FOR_A_FALLBACK if int8 else wanted]
            exact = self._check_exact(samples.check.take(real))
            shipped = Shipped(list(exact), next(iter(exact.values())))
        shipped = shipped.after(INT8, int8)
        if not samples.student:
            return shipped
        return shipped.after(
            STUDENT, search_student(folder, network, objective, shipped.engines[0], samples, judge)
        )

    def _reference(self, rows: TokenBatch) -> Floats:
        def run(rows: TokenBatch, advance: Advance) -> Floats:
            return self._network.reference_outputs(rows, self._rules, advance)

        return self.speeds.run(TORCH, run, rows)

    def _check_exact(self, real: TokenBatch) -> dict[str, Tally]:
        """The fp32 graphs that match PyTorch. The portable one has to, with padding too."""
        long = self.tokenizer.tokens(long_texts(self._rules))
        rows = TokenBatch.concat([self._probes, long, real])
        reference = self._reference(rows)
        passed: dict[str, Tally] = {}
        for name in (FP32, PORTABLE):
            # Once the tuned graph has passed, the portable one is only its fallback.
            some = rows.take(np.arange(len(rows))[: _ROWS_FOR_A_FALLBACK if passed else None])
            vectors = framing.count_outputs(some, self._rules).sum()
            with OnnxEngine(self._folder, name) as engine:
                expected, outputs = reference[:vectors], self.speeds.run(name, engine.run, some)
                exact = fidelity.is_exact(self.objective, expected, outputs)
                if name == PORTABLE:
                    exact &= self._handles_padding(engine)
            if exact:
                passed[name] = self.objective.compare(expected, outputs, some)
            else:
                log.warning(
                    "export: %s differs from PyTorch by over %g", name, fidelity.EXACT_TOLERANCE
                )
        if PORTABLE not in passed:
            raise NoGraphError("The ONNX graph does not give this model's outputs.")
        return passed

    def _handles_padding(self, engine: OnnxEngine) -> bool:
        """Whether the graph treats a padded batch as the PyTorch model does."""
        inputs = self._network.inputs(framing.split(self._probes, self._rules).batch)
        expected = self._network(**inputs).detach().numpy()
        outputs = engine.session.run(None, {name: each.numpy() for name, each in inputs.items()})[0]
        flat = (each.reshape(-1, each.shape[-1]) for each in (expected, outputs))
        return fidelity.is_exact(self.objective, *flat)

    def example_outputs(self) -> pa.Table:
        """The columns that scoring will give."""
        outputs = self._network.reference_outputs(self._probes, self._rules, lambda _: None)
        return pa.table(self.objective.decode(outputs, self._probes, self._texts))

    def _store_probes(self, new_engines: list[str]) -> None:
        """Outputs that are already stored stay, or a graph that has changed since would pass."""
        outputs = dict(self._info.probes.outputs) if self._info.probes else {}
        for name in new_engines:
            with new_engine(self._folder, name) as engine:
                outputs[name] = engine.run(self._probes)[:, :_PROBE_OUTPUTS].tolist()
        ids = self._probe_tokens["ids"].to_pylist()
        self._info.probes = Probes(texts=self._texts, ids=ids, outputs=outputs)
        self._info.write(self._folder)
