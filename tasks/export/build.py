"""Builds a model folder's graphs, and measures each against the PyTorch fp32 model."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx_ir as ir
import pyarrow as pa

from textmill.models import fidelity, framing
from textmill.models.batch import Floats, TokenBatch
from textmill.models.engine import OnnxEngine
from textmill.models.folder import FP32, INT8, PORTABLE, TORCH, ModelInfo, Probes, graph_path
from textmill.models.network import Network
from textmill.models.objectives import objective_class
from textmill.models.packed import has_fast_path
from textmill.models.scorer import new_engine
from textmill.models.tokenizer import Tokenizer
from textmill.progress import log, track
from textmill.tally import Tally
from textmill.tasks.export import graph, rewrite
from textmill.tasks.export.portable import NoGraphError, export_portable
from textmill.tasks.export.probes import long_texts, probe_texts
from textmill.tasks.export.samples import Samples
from textmill.tasks.export.search import search_int8

_ROWS_FOR_A_FALLBACK = 32
# A masked LM has an output for each piece of its vocabulary.
_PROBE_OUTPUTS = 4096


@dataclass(frozen=True)
class Shipped:
    engines: list[str]
    """The one to use, then ever safer ones."""
    check: Tally


class Builder:
    def __init__(self, network: Network, folder: Path) -> None:
        self._network, self._folder = network, folder
        self._info = info = ModelInfo.read(folder)
        self._rules, self._texts = info.tokenization, probe_texts(info.tokenization)
        self.tokenizer = Tokenizer.load(folder, info.tokenization)
        self.objective = objective_class(info.task)(info, self.tokenizer)
        self._probe_tokens = self.tokenizer.encode(self._texts)
        self._probes = TokenBatch.from_arrow(self._probe_tokens)

    def build(self, samples: Samples, try_int8: bool) -> Shipped:
        """Graphs that the folder already has are checked again, not replaced."""
        try:
            shipped = self._graphs(samples, try_int8)
        except NoGraphError as error:
            if self._info.probes:
                raise
            log.warning("export: %s It scores with PyTorch, which is slower.", error)
            for path in self._folder.glob("model*.onnx*"):
                path.unlink()
            shipped = Shipped([TORCH], Tally(rows=len(self._probes)))
        self._store_probes(shipped.engines)
        return shipped

    def _graphs(self, samples: Samples, try_int8: bool) -> Shipped:
        if not graph_path(self._folder, FP32).exists():
            export_portable(
                self._network, framing.split(self._probes, self._rules).batch, self._folder
            )
            self._rewrite()
        int8 = None
        if try_int8:
            with OnnxEngine(self._folder, FP32) as engine:
                self._info.spread = float(engine.run(samples.search).std()) or 1.0
            int8 = search_int8(self._folder, self.objective, samples, self._reference)
        wanted = min(fidelity.LEAST_CHECK_ROWS, self.objective.rows_at_once)
        real = np.arange(len(samples.check))[: _ROWS_FOR_A_FALLBACK if int8 else wanted]
        exact = self._check_exact(samples.check.take(real))
        engines = [INT8, *exact] if int8 else list(exact)
        return Shipped(engines, int8 or exact[engines[0]])

    def _rewrite(self) -> None:
        model = ir.load(graph_path(self._folder, PORTABLE))
        if has_fast_path(self._network.model):
            rewrite.fuse_attention(model.graph)
        rewrite.keep_first_token(model.graph)
        graph.save(model, graph_path(self._folder, FP32))

    def _reference(self, rows: TokenBatch) -> Floats:
        with track("fp32 reference", len(rows)) as advance:
            return self._network.reference_outputs(rows, self._rules, advance)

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
            with OnnxEngine(self._folder, name) as engine, track(name, len(some)) as advance:
                expected, outputs = reference[:vectors], engine.run(some, advance)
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
        outputs = self._reference(self._probes)
        return pa.table(self.objective.decode(outputs, self._probes, self._texts))

    def _store_probes(self, engines: list[str]) -> None:
        outputs = {}
        for name in engines:
            with new_engine(self._folder, name) as engine:
                outputs[name] = engine.run(self._probes)[:, :_PROBE_OUTPUTS].tolist()
        ids = self._probe_tokens["ids"].to_pylist()
        self._info.probes = Probes(texts=self._texts, ids=ids, outputs=outputs)
        self._info.write(self._folder)
