"""ONNX Runtime as an engine."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from textmill.cores import usable_cores
from textmill.models.batch import Floats, Ints, TokenBatch
from textmill.models.engine import Answers, Engine
from textmill.models.folder import CUDA_FP16, ModelInfo, graph_path
from textmill.models.framing import Runs
from textmill.models.gpu import Gpu
from textmill.models.half import fp16_graph
from textmill.models.sessions import open_session
from textmill.progress import Advance

# On a CPU, a run of this many tokens stays in the cache.
_CPU_TOKENS, _GPU_TOKENS = 512, 32_768
# One run is prepared while another is on the GPU.
_GPU_THREADS = 2
_LEAST_TOKENS_IN_A_RUN = 64


class OnnxEngine(Engine):
    def __init__(
        self, folder: Path, name: str, gpu: Gpu | None = None, threads: int | None = None
    ) -> None:
        self.name, self._rules, self._gpu = name, ModelInfo.read(folder).tokenization, gpu
        graph = fp16_graph(folder) if name == CUDA_FP16 else graph_path(folder, name)
        self.session = open_session(graph, gpu.provider) if gpu else open_session(graph)
        self._inputs = [each.name for each in self.session.get_inputs()]
        self._cores = _GPU_THREADS if gpu else threads or usable_cores()
        self._threads = ThreadPoolExecutor(self._cores, "textmill-engine")

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)

    def all_outputs(self, batch: TokenBatch) -> list[Floats]:
        """Every output of the graph, for rows of one length."""
        padded = batch.padded()
        if not self._gpu:
            return list(self.session.run(None, {name: padded[name] for name in self._inputs}))
        binding = self.session.io_binding()
        for name in self._inputs:
            binding.bind_cpu_input(name, padded[name])
        binding.bind_output(self.session.get_outputs()[0].name, self._gpu.torch_device)
        self.session.run_with_iobinding(binding)
        return list(binding.copy_outputs_to_cpu())

    def start(self, batch: TokenBatch, advance: Advance | None = None) -> Callable[[], Answers]:
        # A small batch is still spread over all cores.
        share = max(len(batch.ids) // self._cores, _LEAST_TOKENS_IN_A_RUN)
        runs = Runs(batch, self._rules, _GPU_TOKENS if self._gpu else min(_CPU_TOKENS, share))

        def compute(group: Ints) -> Floats:
            return self.all_outputs(runs.tokens(group))[0]

        futures = [self._threads.submit(compute, group) for group in runs.groups]

        def wait() -> Answers:
            outputs = []
            for group, future in zip(runs.groups, futures, strict=True):
                outputs.append(future.result())
                if advance:
                    advance(runs.rows_in(group))
            return Answers(runs.join(outputs), np.full(len(batch), self.name))

        return wait
