"""Other ways to score a model folder, as a careful user would set them up.

Each turns texts into an array of logits or vectors. Libraries are imported where they are used, so
that this file is also a fair script: `python peers.py PEER FOLDER SETTINGS IN.csv OUT.csv`.
"""

import csv
import json
import os
import sys
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

Predict = Callable[[list[str]], np.ndarray]
Inputs = dict[str, np.ndarray]
_NAMES = ["input_ids", "attention_mask"]
_CALIBRATION_ROWS = 128


def is_sentence_model(folder: Path) -> bool:
    return (folder / "model/modules.json").exists()


def _max_length(folder: Path) -> int:
    return json.loads((folder / "model/tokenizer_config.json").read_text())["model_max_length"]


def _sorted_batches(folder: Path) -> Callable[[list[str], int], tuple[list[Inputs], np.ndarray]]:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(folder / "model/tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(_max_length(folder))

    def batches(texts: list[str], size: int) -> tuple[list[Inputs], np.ndarray]:
        ids = [each.ids for each in tokenizer.encode_batch_fast(texts)]
        order, found = np.argsort([-len(row) for row in ids]), []
        for start in range(0, len(ids), size):
            rows = [ids[index] for index in order[start : start + size]]
            padded = np.array([row + [0] * (len(rows[0]) - len(row)) for row in rows])
            found.append({"input_ids": padded, "attention_mask": (padded != 0).astype(np.int64)})
        return found, np.argsort(order)

    return batches


def library(folder: Path, batch_size: int) -> Predict:
    """sentence-transformers' `encode`, which sorts, or transformers' `pipeline` on sorted texts."""
    if is_sentence_model(folder):
        from sentence_transformers import SentenceTransformer

        model = SentenceTransformer(str(folder / "model"))
        return lambda texts: model.encode(texts, batch_size=batch_size)

    import transformers

    classify = transformers.pipeline("text-classification", str(folder / "model"))
    options = {"batch_size": batch_size, "truncation": True, "top_k": None}
    names = classify.model.config.label2id

    def predict(texts: list[str]) -> np.ndarray:
        order = np.argsort([len(text) for text in texts])
        rows = classify([texts[index] for index in order], **options)
        scores = [sorted(row, key=lambda each: names[each["label"]]) for row in rows]
        return np.log([[each["score"] for each in row] for row in scores])[np.argsort(order)]

    return predict


def runtime(folder: Path, graph: str, batch_size: int, streams: int) -> Predict:
    import onnxruntime

    options, batches = onnxruntime.SessionOptions(), _sorted_batches(folder)
    options.intra_op_num_threads = len(os.sched_getaffinity(0)) // streams
    session = onnxruntime.InferenceSession(folder / graph, options)

    def predict(texts: list[str]) -> np.ndarray:
        inputs, places = batches(texts, batch_size)
        with ThreadPoolExecutor(streams) as threads:
            outputs = threads.map(lambda each: session.run(None, each)[0], inputs)
            return np.concatenate(list(outputs))[places]

    return predict


def _import_openvino():
    # Its usage reports are on unless this file says otherwise, and NNCF's unless NNCF_CI is set.
    consent = Path.home() / "intel/openvino_telemetry"
    consent.parent.mkdir(exist_ok=True)
    consent.write_text("0")
    os.environ["NNCF_CI"] = "1"
    import openvino

    return openvino


def openvino(folder: Path, batch_size: int, streams: int) -> Predict:
    ov, batches = _import_openvino(), _sorted_batches(folder)
    model = ov.Core().compile_model(folder / "static.xml", "CPU", {"NUM_STREAMS": streams})
    queue, outputs = ov.AsyncInferQueue(model, streams), {}
    queue.set_callback(lambda done, at: outputs.update({at: done.get_output_tensor().data.copy()}))

    def predict(texts: list[str]) -> np.ndarray:
        inputs, places = batches(texts, batch_size)
        for number, each in enumerate(inputs):
            queue.start_async(each, number)
        queue.wait_all()
        return np.concatenate([outputs[number] for number in range(len(inputs))])[places]

    return predict


def _torch_module(folder: Path):
    import torch
    import transformers
    from sentence_transformers import SentenceTransformer

    path, eager = str(folder / "model"), {"attn_implementation": "eager"}

    class Module(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            if is_sentence_model(folder):
                self.model = SentenceTransformer(path, model_kwargs=eager)
            else:
                loader = transformers.AutoModelForSequenceClassification
                self.model = loader.from_pretrained(path, **eager)

        def forward(self, input_ids, attention_mask):
            inputs = {"input_ids": input_ids, "attention_mask": attention_mask}
            if is_sentence_model(folder):
                return self.model(inputs)["sentence_embedding"]
            return self.model(**inputs).logits

    return Module().eval()


def convert(folder: Path, texts: list[str]) -> None:
    """Write each runtime's graphs, by its own recipe, beside `folder/model`."""
    import torch
    import transformers
    from onnxruntime.quantization import quantize_dynamic
    from onnxruntime.transformers.optimizer import optimize_model

    config = transformers.AutoConfig.from_pretrained(folder / "model")
    example = torch.ones(2, 8, dtype=torch.long)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            _torch_module(folder),
            (example, example.tril(5)),
            folder / "plain.onnx",
            input_names=_NAMES,
            dynamic_axes={name: {0: "rows", 1: "tokens"} for name in _NAMES},
            dynamo=False,
        )
    shape = {"num_heads": config.num_attention_heads, "hidden_size": config.hidden_size}
    optimized = optimize_model(str(folder / "plain.onnx"), **shape)
    optimized.save_model_to_file(str(folder / "optimized.onnx"))
    for name in ("plain", "optimized"):
        source, target = folder / f"{name}.onnx", folder / f"{name}.int8.onnx"
        quantize_dynamic(source, target, extra_options={"DefaultTensorType": 1})

    ov = _import_openvino()
    import nncf

    rows = nncf.Dataset(_sorted_batches(folder)(texts[:_CALIBRATION_ROWS], 1)[0])
    model = ov.convert_model(folder / "plain.onnx")
    static = nncf.quantize(model, rows, model_type=nncf.ModelType.TRANSFORMER)
    ov.save_model(static, folder / "static.xml", compress_to_fp16=False)


PEERS = {"library": library, "runtime": runtime, "openvino": openvino}

if __name__ == "__main__":
    peer, folder, settings, source, target = sys.argv[1:]
    with Path(source).open(newline="") as stream:
        texts = [row["text"] for row in csv.DictReader(stream)]
    outputs = PEERS[peer](Path(folder), **json.loads(settings))(texts)
    with Path(target).open("w", newline="") as stream:
        csv.writer(stream).writerows(zip(texts, outputs.argmax(axis=1), strict=True))
