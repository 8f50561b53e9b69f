"""Test figures of each task kind beside `Trainer` or sentence-transformers.

Both sides get the same model, rows and epochs. The peer's learning rate, and its threshold for
`multilabel`, are chosen on the validation rows. textmill has its defaults, and its figure is that
of the graph that ships. Give task names or seeds as arguments, to run only those.
"""

import json
import statistics
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import datasets
import harness
import learners
import numpy as np
import sentence_transformers
import timing
import torch
import transformers
from scipy import stats
from sentence_transformers.sentence_transformer import losses
from seqeval.metrics import f1_score as entity_f1
from sklearn.metrics import f1_score

from textmill import Pipeline

Splits = dict[str, list[dict]]
HELD_OUT = ("validation", "test")


def lines(name: str) -> list[list[str]]:
    return [
        line.split("\t") for line in harness.data_file(name).read_text("utf-8").split("\n")[:-1]
    ]


def sampled(rows: list[dict], count: int, test: list[dict]) -> Splits:
    rows = [rows[index] for index in np.random.default_rng(0).permutation(len(rows))]
    return {"train": rows[500 : 500 + count], "validation": rows[:500], "test": test}


def goemotions() -> Splits:
    train, test = (
        [{"text": row[0], "label": row[1].split(",")} for row in lines(f"goemotions/{name}.tsv")]
        for name in ("train", "dev")
    )
    return sampled(train, 4000, test)


def stsb() -> Splits:
    train, test = (
        [
            {"a": row[5], "b": row[6], "label": float(row[4])}
            for row in lines(f"stsb/sts-{name}.csv")
        ]
        for name in ("train", "dev")
    )
    return sampled(train, 2500, test)


def wnut17() -> Splits:
    names = "wnut17train.conll", "emerging.dev.conll", "emerging.test.annotated"
    splits = {}
    for split, name in zip(("train", *HELD_OUT), names, strict=True):
        sentences = [[]]
        for fields in lines(f"wnut17/{name}"):
            sentences[-1].append(fields) if fields[0] else sentences.append([])
        columns = (zip(*each, strict=True) for each in sentences if each)
        splits[split] = [{"text": list(words), "label": list(tags)} for words, tags in columns]
    return splits


def fit(
    loader, encode: Callable, splits: Splits, settings: dict, collator=None, bias=None, **head
) -> dict:
    """`Trainer`'s outputs for the held-out rows."""

    def new_model():
        model = loader.from_pretrained(harness.MINILM, **head)
        if bias is not None:
            model.classifier.bias.data = bias.clone()
        return model

    tokenizer = transformers.AutoTokenizer.from_pretrained(harness.MINILM)
    rows = {name: [encode(tokenizer, row) for row in each] for name, each in splits.items()}
    trainer = transformers.Trainer(
        model_init=new_model,
        args=transformers.TrainingArguments(**settings, train_sampling_strategy="group_by_length"),
        train_dataset=rows["train"],
        data_collator=(collator or transformers.DataCollatorWithPadding)(tokenizer),
    )
    trainer.train()
    trainer.args.train_sampling_strategy = "sequential"
    return {name: trainer.predict(rows[name]) for name in HELD_OUT}


def multilabel_peer(splits: Splits, settings: dict) -> list[float]:
    def encode(tokenizer, row: dict) -> dict:
        return {
            **tokenizer(row["text"]),
            "labels": [float(str(i) in row["label"]) for i in range(28)],
        }

    loader, kind = transformers.AutoModelForSequenceClassification, "multi_label_classification"
    # With a head that starts at even odds, it learns nothing but the labels' shares in 3 epochs.
    flags = [[float(str(i) in row["label"]) for i in range(28)] for row in splits["train"]]
    bias = torch.tensor(flags).mean(0).logit(1e-4)
    found = fit(loader, encode, splits, settings, bias=bias, num_labels=28, problem_type=kind)

    def f1(name: str, threshold: float) -> float:
        return f1_score(found[name].label_ids, found[name].predictions > threshold, average="micro")

    best = max(np.arange(-3, 1, 0.05), key=lambda threshold: f1("validation", threshold))
    return [f1(name, best) for name in HELD_OUT]


def regress_peer(splits: Splits, settings: dict) -> list[float]:
    # On the scores as they are, it reaches a correlation of only 0.5 in 2 epochs.
    scores = np.array([row["label"] for row in splits["train"]])

    def encode(tokenizer, row: dict) -> dict:
        label = float((row["label"] - scores.mean()) / scores.std())
        return {**tokenizer(row["a"], row["b"]), "labels": label}

    loader = transformers.AutoModelForSequenceClassification
    found = fit(loader, encode, splits, settings, num_labels=1).values()
    return [stats.pearsonr(each.predictions[:, 0], each.label_ids).statistic for each in found]


def tag_peer(splits: Splits, settings: dict) -> list[float]:
    tags = sorted({tag for row in splits["train"] for tag in row["label"]})

    def encode(tokenizer, row: dict) -> dict:
        encoded = tokenizer(row["text"], is_split_into_words=True, truncation=True)
        words = encoded.word_ids()
        labels = [
            -100 if word in (None, last) else tags.index(row["label"][word])
            for last, word in zip([None, *words], words, strict=False)
        ]
        return {**encoded, "labels": labels}

    def f1(found) -> float:
        sides = found.label_ids, found.predictions.argmax(axis=2)
        rows = [zip(side, found.label_ids >= 0, strict=True) for side in sides]
        return entity_f1(*([[tags[i] for i in row[real]] for row, real in side] for side in rows))

    loader, collator = (
        transformers.AutoModelForTokenClassification,
        transformers.DataCollatorForTokenClassification,
    )
    settings = settings | {"per_device_train_batch_size": 16}
    return list(
        map(f1, fit(loader, encode, splits, settings, collator, num_labels=len(tags)).values())
    )


def embed_peer(splits: Splits, settings: dict) -> list[float]:
    model = sentence_transformers.SentenceTransformer(harness.MINILM)
    sentence_transformers.SentenceTransformerTrainer(
        model,
        sentence_transformers.SentenceTransformerTrainingArguments(**settings),
        datasets.Dataset.from_list([row | {"label": row["label"] / 5} for row in splits["train"]]),
        loss=losses.CosineSimilarityLoss(model),
    ).train()

    def spearman(rows: list[dict]) -> float:
        a, b = (model.encode([row[side] for row in rows]) for side in "ab")
        return stats.spearmanr((a * b).sum(axis=1), [row["label"] for row in rows]).statistic

    return [spearman(splits[name]) for name in HELD_OUT]


@dataclass(frozen=True)
class Contest:
    data: Callable[[], Splits]
    metric: str
    epochs: int
    peer: Callable[[Splits, dict], list[float]]
    rates: tuple[float, ...]
    text: tuple[str, ...] = ("text",)


CONTESTS = {
    "multilabel": Contest(goemotions, "micro_f1", 3, multilabel_peer, (2e-4, 5e-4)),
    "regress": Contest(stsb, "pearson", 2, regress_peer, (1e-4, 2e-4), ("a", "b")),
    "embed": Contest(stsb, "spearman", 2, embed_peer, (2e-5, 1e-4), ("a", "b")),
    "tag": Contest(wnut17, "entity_f1", 3, tag_peer, (1e-4, 3e-4)),
}


def ours(task: str, splits: Splits, seed: int) -> float:
    contest = CONTESTS[task]
    with tempfile.TemporaryDirectory() as folder:
        for name, rows in splits.items():
            Path(folder, f"{name}.json").write_text(json.dumps(rows))
        train = {"from": "train", "epochs": contest.epochs, "seed": seed}
        file = harness.write_pipeline(
            Path(folder),
            task=task,
            model=harness.MINILM,
            text=list(contest.text),
            sources={name: f"{name}.json" for name in splits},
            train=train | {name: name for name in HELD_OUT},
        )
        pipeline = Pipeline.load(file)
        pipeline.train()
        figures = [pipeline.status().metrics[name][contest.metric] for name in HELD_OUT]
    print(f"{task}: textmill, seed {seed}: {figures}", file=sys.stderr)
    return figures[1]


def compare(task: str, seeds: list[int]) -> list[str]:
    contest, splits = CONTESTS[task], CONTESTS[task].data()

    def peer(rate: float, seed: int) -> list[float]:
        with tempfile.TemporaryDirectory() as folder:
            figures = contest.peer(
                splits, learners.peer_arguments(folder, contest.epochs, rate, seed)
            )
        print(f"{task}: peer at {rate}, seed {seed}: {figures}", file=sys.stderr)
        return figures

    def shown(values: list[float]) -> str:
        return f"{statistics.mean(values):.3f} ({', '.join(f'{each:.3f}' for each in values)})"

    found = [ours(task, splits, seed) for seed in seeds]
    tried = {rate: peer(rate, seeds[0]) for rate in contest.rates}
    rate = max(tried, key=lambda rate: tried[rate][0])
    theirs = [tried[rate][1], *(peer(rate, seed)[1] for seed in seeds[1:])]
    return [task, contest.data.__name__, contest.metric, shown(found), shown(theirs), f"{rate:g}"]


if __name__ == "__main__":
    seeds = [int(each) for each in sys.argv[1:] if each.isdigit()] or [0, 1, 2]
    tasks = [each for each in sys.argv[1:] if each in CONTESTS] or CONTESTS
    header = ["task", "data", "metric", "textmill", "peer", "peer's learning rate"]
    timing.print_table(header, [compare(task, seeds) for task in tasks])
