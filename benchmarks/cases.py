"""The models and texts of the scoring benchmarks. No timed text is seen by training or export."""

import csv
import shutil
import tarfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import harness
import peers

from textmill import Pipeline

Rows = list[tuple[str, str]]
"""Texts with their labels."""


@dataclass(frozen=True)
class Data:
    labelled: Rows
    earlier: list[str]
    """Of the night before: what export calibrates on, and what peers are tuned on."""
    aside: Rows


def _texts(rows: Rows) -> list[str]:
    return [text for text, _ in rows]


def banking77() -> Data:
    train, test = (
        harness.shuffled((row["text"], row["category"]) for row in harness.read_rows(name))
        for name in ("banking77/train.csv", "banking77/test.csv")
    )
    return Data(train[:7000], _texts(train[7000:]), test)


def ag_news() -> Data:
    with harness.data_file("ag_news/test.csv").open(newline="") as stream:
        rows = [(f"{a}. {b}".replace("\\", " "), label) for label, a, b in csv.reader(stream)]
    rows = harness.shuffled(rows)
    return Data(rows[:2000], _texts(rows[2000:5600]), rows[5600:])


def few_ag_news() -> Data:
    data = ag_news()
    return Data(data.labelled[:300], data.earlier[:700], data.aside)


def sst2() -> Data:
    names = ("NEGATIVE", "POSITIVE")
    train, dev = (
        harness.shuffled(
            (row["sentence"], names[int(row["label"])]) for row in harness.read_rows(n)
        )
        for n in ("sst2/train.tsv", "sst2/dev.tsv")
    )
    return Data([], [text for text in _texts(train) if len(text.split()) >= 7], dev)


def imdb() -> Data:
    rows: dict[str, Rows] = {"train": [], "test": []}
    with tarfile.open(harness.data_file("imdb/aclImdb_subset.tar.gz")) as archive:
        for member in archive:
            split, label = ["", "", *member.name.split("/")][-3:-1]
            if member.isfile() and label in ("pos", "neg"):
                text = archive.extractfile(member).read().decode()
                rows[split].append((text, "POSITIVE" if label == "pos" else "NEGATIVE"))
    return Data([], _texts(harness.shuffled(rows["train"])), harness.shuffled(rows["test"])[:300])


@dataclass(frozen=True)
class Case:
    title: str
    data: Callable[[], Data]
    timed_rows: int
    keys: dict = field(default_factory=dict)
    fidelity: str = "fast"


CASES = {
    "banking77": Case(
        "MiniLM, Banking77",
        banking77,
        1500,
        {"model": harness.MINILM, "train": {"from": "labelled"}},
    ),
    "ag_news": Case(
        "MiniLM, AG News",
        ag_news,
        500,
        {"model": harness.MINILM, "train": {"from": "labelled", "epochs": 1}},
    ),
    "embed": Case(
        "MiniLM embeddings, AG News",
        ag_news,
        500,
        {"model": harness.MINILM, "task": "embed"},
        "high",
    ),
    "sst2": Case("DistilBERT, SST-2", sst2, 400, {"model": harness.SST2_MODEL}),
    "imdb": Case("DistilBERT, IMDB", imdb, 40, {"model": harness.SST2_MODEL, "max_length": 256}),
    "bert": Case(
        "BERT-base, AG News",
        few_ag_news,
        100,
        {"model": harness.BERT_BASE, "train": {"from": "labelled", "method": "probe"}},
        "high",
    ),
}


def prepare(name: str) -> tuple[Pipeline, Path]:
    """The case's pipeline with a live model, and a folder with that model for the peers."""
    case, folder = CASES[name], harness.work_folder() / name
    data = case.data()
    harness.write_texts(folder / "in/earlier.csv", data.earlier)
    sources = {"texts": "in/*.csv"}
    if "train" in case.keys:
        harness.write_rows(folder / "labelled.csv", ["text", "label"], data.labelled)
        sources["labelled"] = "labelled.csv"
    sections = {
        "sources": sources,
        "score": {"from": "texts"},
        "export": {"fidelity": case.fidelity},
    }
    pipeline = Pipeline.load(harness.write_pipeline(folder, **case.keys, **sections))
    if any(step.stage in ("train", "export") for step in pipeline.plan()):
        harness.reach(pipeline, "train" if "train" in case.keys else "score")
    model = pipeline.status().model_folder
    for_peers = folder / f"peers-{model.name}"
    if not (for_peers / "static.xml").exists():
        ours = shutil.ignore_patterns("*.onnx*", "textmill.json")
        shutil.copytree(model, for_peers / "model", ignore=ours, dirs_exist_ok=True)
        peers.convert(for_peers, data.earlier)
    return pipeline, for_peers
