"""Scoring speed against transformers and ONNX Runtime, side by side, on distinct texts.

Each peer gets the batch size and threading that are fastest for it on a sample. Peers are timed
from texts to labels in memory, with the model loaded. textmill is timed in the same way, and also
for its whole score stage: loading the model, finding the new rows, scoring, checking against fp32,
and publishing.
"""

import shutil
import tempfile
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import harness
import numpy as np
import onnxruntime
import torch
import transformers
from onnxruntime.quantization import quantize_dynamic
from onnxruntime.transformers.optimizer import optimize_model

from textmill import Pipeline
from textmill.models.engine import usable_cores
from textmill.models.scorer import Scorer

Predict = Callable[[list[str]], list[str]]
LOADED, STAGE = "textmill, model loaded", "textmill, whole score stage"
ROWS, EXPORT_ROWS, TUNING_ROWS, ROUNDS = 3000, 1500, 384, 3


def sentences() -> list[str]:
    """SST-2's dev sentences, then the sentences among its training phrases, in a random order."""
    rows = [*harness.read_rows("sst2/dev.tsv"), *harness.read_rows("sst2/train.tsv")]
    texts = sorted({row["sentence"] for row in rows if len(row["sentence"].split()) >= 7})
    return [texts[index] for index in np.random.default_rng(0).permutation(len(texts))]


def pipeline_peer(batch_size: int, by_length: bool) -> Predict:
    classify = transformers.pipeline("text-classification", harness.SST2_MODEL)

    def predict(texts: list[str]) -> list[str]:
        ordered = sorted(texts, key=len) if by_length else texts
        labels = dict(zip(ordered, classify(ordered, batch_size=batch_size), strict=True))
        return [labels[text]["label"] for text in texts]

    return predict


def dynamic_int8_graphs(folder: Path) -> dict[str, Path]:
    """ONNX Runtime's usual recipe, with and without its transformer optimizer."""
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        harness.SST2_MODEL, attn_implementation="eager"
    )
    names, example = ["input_ids", "attention_mask"], torch.ones(2, 8, dtype=torch.long)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            model,
            (example, example.tril(5)),
            folder / "plain.onnx",
            input_names=names,
            dynamic_axes={name: {0: "rows", 1: "tokens"} for name in names},
            dynamo=False,
        )
    optimized = optimize_model(str(folder / "plain.onnx"), num_heads=12, hidden_size=768)
    optimized.save_model_to_file(str(folder / "optimized.onnx"))
    graphs = {name: folder / f"{name}.int8.onnx" for name in ("plain", "optimized")}
    for name, path in graphs.items():
        quantize_dynamic(folder / f"{name}.onnx", path, extra_options={"DefaultTensorType": 1})
    return graphs


def runtime_peer(graph: Path, batch_size: int, streams: int) -> Predict:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = usable_cores() // streams
    session = onnxruntime.InferenceSession(graph, options)
    tokenizer = transformers.AutoTokenizer.from_pretrained(harness.SST2_MODEL)
    names = transformers.AutoConfig.from_pretrained(harness.SST2_MODEL).id2label

    def predict(texts: list[str]) -> list[str]:
        ids = tokenizer(texts)["input_ids"]
        order = np.argsort([len(row) for row in ids])

        def run(start: int) -> np.ndarray:
            rows = [ids[index] for index in order[start : start + batch_size]]
            padded = np.array([row + [0] * (len(rows[-1]) - len(row)) for row in rows])
            inputs = {"input_ids": padded, "attention_mask": (padded != 0).astype(np.int64)}
            return session.run(None, inputs)[0].argmax(axis=1)

        with ThreadPoolExecutor(streams) as threads:
            classes = np.concatenate(list(threads.map(run, range(0, len(ids), batch_size))))
        return [names[index] for index in classes[np.argsort(order)]]

    return predict


def loaded_textmill(pipeline: Pipeline) -> Predict:
    status = pipeline.status()
    scorer = Scorer(status.model_folder)
    engine = scorer.open_engine([status.engine])

    def predict(texts: list[str]) -> list[str]:
        batch = scorer.tokenizer.tokens(rows := list(zip(texts)))
        return scorer.objective.decode(engine.run(batch), batch, rows)["prediction"].to_pylist()

    return predict


def fastest(options: dict[str, Callable[[], Predict]], sample: list[str]) -> tuple[str, Predict]:
    def seconds(name: str) -> float:
        predict = options[name]()
        predict(sample[:32])
        return harness.seconds(lambda: predict(sample))

    best = min(options, key=seconds)
    return best, options[best]()


def tuned_peers(folder: Path, sample: list[str]) -> dict[str, Predict]:
    kinds = {
        "transformers `pipeline`": {"batches of 32": partial(pipeline_peer, 32, False)},
        "transformers `pipeline`, sorted": {
            f"batches of {size}": partial(pipeline_peer, size, True) for size in (16, 32, 64)
        },
        "ONNX Runtime dynamic int8, sorted": {
            f"{name} graph, batches of {size}, streams: {streams}": partial(
                runtime_peer, graph, size, streams
            )
            for name, graph in dynamic_int8_graphs(folder).items()
            for size in (8, 16, 32)
            for streams in {1, usable_cores()}
        },
    }
    tuned = {kind: fastest(options, sample) for kind, options in kinds.items()}
    return {f"{kind} ({setting})": predict for kind, (setting, predict) in tuned.items()}


def main(folder: Path) -> None:
    everything = sentences()
    texts, others = everything[:ROWS], everything[ROWS : ROWS + EXPORT_ROWS]
    labels: dict[str, list[str]] = {}

    # The graph is calibrated and checked on other rows than those that are timed.
    exported = folder / "exported"
    harness.write_texts(exported / "in/earlier.csv", others)
    sections = {"sources": {"texts": "in/*.csv"}, "score": {"from": "texts"}}
    first_night = Pipeline.load(
        harness.write_pipeline(exported, model=harness.SST2_MODEL, **sections)
    ).score()

    def textmill_rate() -> float:
        night = shutil.copytree(exported, folder / "night")
        harness.write_texts(night / "in/new.csv", texts)
        pipeline = Pipeline.load(night / "pipeline.yaml")
        stage = pipeline.score()[-1]
        assert stage.outcome.rows_computed == len(texts)
        rows = pipeline.sql("from predictions where _file = 'in/new.csv' order by _row")
        labels[STAGE] = rows["prediction"].to_pylist()
        shutil.rmtree(night)
        return len(texts) / stage.seconds

    def peer_rate(name: str, predict: Predict) -> float:
        return len(texts) / harness.seconds(lambda: labels.update({name: predict(texts)}))

    peers = tuned_peers(folder, others[:TUNING_ROWS])
    peers[LOADED] = loaded_textmill(Pipeline.load(exported / "pipeline.yaml"))
    contenders = {name: partial(peer_rate, name, predict) for name, predict in peers.items()}
    rates = harness.medians_in_turns({**contenders, STAGE: textmill_rate}, ROUNDS)
    fp32 = np.array(labels[next(iter(peers))])
    harness.print_table(
        ["scoring", "rows/s", "ratio, model loaded", "ratio, whole stage", "same label as fp32"],
        [
            [
                name,
                f"{rate:.0f}",
                *(f"{rates[ours] / rate:.2f}" for ours in (LOADED, STAGE)),
                f"{np.mean(fp32 == labels[name]):.2%}",
            ]
            for name, rate in rates.items()
        ],
    )
    print(f"Export took {first_night[1].seconds:.0f} s.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
