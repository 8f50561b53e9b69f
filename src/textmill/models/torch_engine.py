"""PyTorch as an engine: on a GPU, and on a CPU for architectures that have no ONNX graph."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import torch

from textmill.errors import TextmillError
from textmill.models.batch import Floats, TokenBatch
from textmill.models.engine import Answers, Engine
from textmill.models.folder import CUDA_TORCH_BF16, CUDA_TORCH_FP16, ModelInfo
from textmill.models.gpu import Gpu
from textmill.models.objectives import learner_class
from textmill.models.pretrained import Pretrained
from textmill.models.threads import limit_library_threads
from textmill.progress import Advance

_PRECISIONS = {CUDA_TORCH_FP16: torch.float16, CUDA_TORCH_BF16: torch.bfloat16}


class TorchEngine(Engine):
    def __init__(self, folder: Path, name: str, gpu: Gpu | None) -> None:
        if gpu and gpu.torch_device == "cuda" and not torch.cuda.is_available():
            raise TextmillError("this PyTorch cannot use the GPU")
        limit_library_threads()
        info = ModelInfo.read(folder)
        self.name, self._rules, self._open = name, info.tokenization, ExitStack()
        self._network = network = learner_class(info.task).load(
            Pretrained(folder, str(folder)), info
        )
        self._outputs = network.padded_outputs
        if gpu:
            # What follows the encoder stays in fp32, and so do buffers such as rotary frequencies.
            for weights in network.model.parameters():
                weights.data = weights.data.to(_PRECISIONS.get(name, torch.float32))
            network.to(gpu.torch_device)
            self._open.enter_context(network.fast(torch.float32))
            self._outputs = network.outputs
        self._thread = ThreadPoolExecutor(1, "textmill-engine")

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
        self._open.close()
        self._network.cpu()
        torch.cuda.empty_cache()

    def start(self, batch: TokenBatch, advance: Advance | None = None) -> Callable[[], Answers]:
        running = self._thread.submit(self._compute, batch)

        def wait() -> Answers:
            outputs = running.result()
            if advance:
                advance(len(batch))
            return Answers(outputs, np.full(len(batch), self.name))

        return wait

    def _compute(self, batch: TokenBatch) -> Floats:
        infer = partial(self._network.infer, self._outputs, batch, self._rules, lambda _: None)
        return self._network.within_memory(infer)
