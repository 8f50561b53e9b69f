"""Training and scoring on a GPU, beside transformers. It needs no Prefect, DuckDB or download.

The model has BERT-base's shape and random weights. Rows are random tokens, as long as real texts.
Before anything is timed, each of textmill's paths is compared with transformers in fp32.
With `--tiny`, a tiny model runs on the CPU, which tests this script and measures nothing of use.
"""

import sys
import tempfile
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import learners
import numpy as np
import timing
import torch
import transformers

from textmill.models.batch import TokenBatch, offsets_of
from textmill.models.engine import Engine
from textmill.models.examples import Examples, Features
from textmill.models.folder import CUDA_FP16, CUDA_TORCH_BF16, CUDA_TORCH_FP16
from textmill.models.gpu import CPU, Gpu, gpu_for
from textmill.models.objectives.learner import Learner
from textmill.models.torch_engine import TorchEngine
from textmill.tasks.train.devices import name_of, precision_for

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
import tiny

TINY = "--tiny" in sys.argv
# The lengths in BERT's tokens, at these quantiles.
QUANTILES = (0, 0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99, 1)
LENGTHS = {
    "Banking77": (4, 7, 9, 11, 13, 18, 29, 51, 93),
    "AG News": (19, 26, 36, 44, 52, 60, 70, 122, 277),
    "IMDB": (14, 53, 122, 167, 232, 377, 512, 512, 512),
}
BERT_BASE = {
    **{"hidden_size": 768, "num_hidden_layers": 12, "num_attention_heads": 12},
    **{"intermediate_size": 3072, "vocab_size": 30_522},
}
CLASSES, BATCH_SIZE = 4, 32
STEPS, SCORED_TOKENS, ROUNDS = (4, 4000, 1) if TINY else (150, 2_000_000, 3)
PEER_BATCHES = (32,) if TINY else (64, 256, 1024)
LEAST_COSINE = 0.995
GPU = Gpu("CPU", "cpu", CPU) if TINY else gpu_for("cuda")
DEVICE = torch.device(GPU.torch_device)
PRECISION = precision_for(DEVICE)


def random_rows(data: str, count: int, vocabulary: int) -> TokenBatch:
    rng = np.random.default_rng(0)
    lengths = np.interp(rng.random(count), QUANTILES, LENGTHS[data]).round().astype(np.int64)
    ids = rng.integers(len(tiny.SPECIAL), vocabulary, lengths.sum())
    return TokenBatch(ids, np.zeros_like(ids), offsets_of(lengths))


def new_learner(model: Path, rows: TokenBatch, **train: object) -> Learner:
    labels = [str(each % CLASSES) for each in range(len(rows))]
    keys = {"train": {"from": "rows", "epochs": 1, "batch_size": BATCH_SIZE, **train}}
    examples = Examples([Features.of(rows)], labels)
    return learners.of_examples(
        "classify", model, lambda _: examples, labels, max_length=512, **keys
    )


def require_parity(what: str, found: np.ndarray, expected: np.ndarray) -> float:
    cosine = float((found * expected).sum() / np.linalg.norm(found) / np.linalg.norm(expected))
    if not cosine >= LEAST_COSINE:
        sys.exit(f"{what} has a cosine of {cosine:.4f} with transformers in fp32.")
    return cosine


def gradient_parity(model: Path, rows: TokenBatch) -> float:
    network, batch = new_learner(model, rows).network.to(DEVICE), rows.take(np.arange(BATCH_SIZE))
    weights = [each for name, each in network.named_parameters() if ".layer." in name]

    def gradient(outputs: torch.Tensor) -> np.ndarray:
        # The factor keeps fp16's gradients from rounding to zero.
        parts = torch.autograd.grad(1024 * outputs[:, 0].mean(), weights)
        return torch.cat([each.flatten() for each in parts]).double().cpu().numpy()

    expected = gradient(network.padded_outputs(batch))
    with network.fast(PRECISION):
        return require_parity("The gradient", gradient(network.outputs(batch)), expected)


def training(model: Path, data: str, vocabulary: int) -> list[str]:
    rows = random_rows(data, STEPS * BATCH_SIZE, vocabulary)
    listed = [
        {"input_ids": ids.tolist(), "label": place % CLASSES}
        for place, ids in enumerate(np.split(rows.ids, rows.offsets[1:-1]))
    ]

    def peer() -> float:
        loader = transformers.AutoModelForSequenceClassification
        with tempfile.TemporaryDirectory() as folder:
            settings = learners.peer_arguments(folder, 1, 3e-5, 0, BATCH_SIZE, DEVICE)
            trainer = transformers.Trainer(
                loader.from_pretrained(model, num_labels=CLASSES),
                transformers.TrainingArguments(
                    **settings, train_sampling_strategy="group_by_length"
                ),
                transformers.DataCollatorWithPadding(tiny.tokenizer()),
                listed,
            )
            return len(rows) / learners.step_seconds(trainer)

    def ours(**train: object) -> float:
        return learners.rows_per_second(new_learner(model, rows, **train), DEVICE)

    cosine, contenders = gradient_parity(model, rows), {"Trainer": peer, "textmill": ours}
    if not TINY:
        contenders["compiled"] = partial(ours, compile=True)
    # The median leaves out the first round, which compiles and picks kernels.
    speeds = timing.medians_in_turns(contenders, ROUNDS)
    compiled = f"{speeds['compiled']:,.0f}" if "compiled" in speeds else ""
    ratio = speeds["textmill"] / speeds["Trainer"]
    return [
        data,
        f"{speeds['Trainer']:,.0f}",
        f"{speeds['textmill']:,.0f}",
        compiled,
        f"{ratio:.2f}",
        f"{cosine:.4f}",
    ]


def sorted_batches(model: torch.nn.Module, rows: TokenBatch, size: int) -> None:
    order, outputs = np.argsort(rows.lengths), []
    with torch.inference_mode():
        for start in range(0, len(rows), size):
            inputs = rows.take(order[start : start + size]).padded().items()
            tensors = {name: torch.as_tensor(each, device=DEVICE) for name, each in inputs}
            outputs.append(model(**tensors).logits)
    torch.cat(outputs).cpu()


def open_engines(learner: Learner, folder: Path, example: TokenBatch) -> list[Engine]:
    job = learner.job
    job.pretrained.save(learner.network, folder, job.objective.info)
    engines: list[Engine] = [
        TorchEngine(folder, name, GPU) for name in (CUDA_TORCH_FP16, CUDA_TORCH_BF16)
    ]
    if find_spec("onnxruntime"):
        import onnxruntime

        if GPU.provider in onnxruntime.get_available_providers():
            from textmill.models.onnx_engine import OnnxEngine
            from textmill.tasks.export.portable import export_graphs

            export_graphs(learner.network, example, folder)
            engines.append(OnnxEngine(folder, CUDA_FP16, GPU))
    return engines


def scoring(model: Path, folder: Path, vocabulary: int) -> None:
    example = random_rows("Banking77", 2 * CLASSES, vocabulary)
    learner = new_learner(model, example)
    engines, table = open_engines(learner, folder, example), []
    exact = learner.network.to(DEVICE)
    loader = transformers.AutoModelForSequenceClassification
    peer = loader.from_pretrained(model, num_labels=CLASSES, dtype=torch.float16).to(DEVICE).eval()
    for data, lengths in LENGTHS.items():
        rows = random_rows(data, SCORED_TOKENS // lengths[4], vocabulary)
        some = rows.take(np.arange(min(len(rows), 256)))
        expected = exact.reference_outputs(some, learner.rules, lambda _: None)
        # All rows share most of a random model's output, and only the rest can show a fault.
        centre = expected.mean(axis=0)
        cosines = [require_parity(e.name, e.run(some) - centre, expected - centre) for e in engines]

        def speed(work: Callable[[], object], count: int = len(rows)) -> Callable[[], float]:
            return lambda: count / timing.seconds(work)

        contenders = {
            str(size): speed(partial(sorted_batches, peer, rows, size)) for size in PEER_BATCHES
        }
        contenders |= {each.name: speed(partial(each.run, rows)) for each in engines}
        speeds = timing.medians_in_turns(contenders, ROUNDS)
        best = max(speeds[str(size)] for size in PEER_BATCHES)
        own = [speeds[each.name] for each in engines]
        figures = [f"{each:,.0f} ({cosine:.4f})" for each, cosine in zip(own, cosines, strict=True)]
        table.append([data, f"{best:,.0f}", *figures, f"{max(own) / best:.2f}"])
    names = [f"`{each.name}`" for each in engines]
    timing.print_table(["scoring, rows/s (cosine)", "transformers in fp16", *names, "ratio"], table)


def main(root: Path) -> None:
    transformers.utils.logging.set_verbosity_error()
    transformers.utils.logging.disable_progress_bar()
    shape = {} if TINY else BERT_BASE
    model = tiny.save(root / "base", max_position_embeddings=512, **shape)
    vocabulary = shape.get("vocab_size", len(tiny.VOCABULARY))
    print(f"{GPU.name}, PyTorch {torch.__version__}, training in {name_of(PRECISION)}\n")
    header = ["training, rows/s", "`Trainer`", "textmill", "compiled", "ratio", "gradient's cosine"]
    timing.print_table(header, [training(model, data, vocabulary) for data in LENGTHS])
    scoring(model, root / "model", vocabulary)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
