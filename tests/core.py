"""The compute core by itself, with no warehouse."""

import json

import tiny
import torch

from textmill.models.batch import TokenBatch
from textmill.models.examples import Examples, Features
from textmill.models.folder import ModelInfo
from textmill.models.objectives import learner_class, objective_class
from textmill.models.objectives.embed.outputs import NO_SCORE
from textmill.models.objectives.learner import Job
from textmill.models.pretrained import Pretrained
from textmill.spec.schema import Spec
from textmill.tasks.train.fit import Trainer
from textmill.tasks.train.recipe import choose_recipe

_LABELS = list(tiny.TOPICS)
TASKS = {
    "classify": (_LABELS, lambda text, label: (text, label)),
    "multilabel": (_LABELS, lambda text, label: (text, json.dumps([label]))),
    "regress": ([], lambda text, label: (text, str(len(label)))),
    "tag": (
        ["O", "B-first", "I-first"],
        lambda text, _: (
            text,
            json.dumps({"text": text, "label": ["B-first"] + ["O"] * text.count(" ")}),
        ),
    ),
    "embed": ([], lambda text, label: ((text, *[" ".join(tiny.TOPICS[label])] * 2), NO_SCORE)),
    "pretrain": ([], lambda text, _: (text, "")),
}


def spec(task, train=None, **keys):
    keys = {"name": "p", "model": "m", "train": {"from": "x", **(train or {})}, **keys}
    return Spec.model_validate({"task": task, **keys})


def tokenizer(folder, task="classify", max_length=64, **keys):
    pretrained = Pretrained(folder, "tiny")
    return pretrained.tokenizer(pretrained.tokenization(spec(task, **keys), max_length))


def objective(folder, task, labels=(), **keys):
    words = tokenizer(folder, task, **keys)
    info = ModelInfo(task=task, labels=labels, tokenization=words.rules)
    return objective_class(task)(info, words)


def examples(words, rows, task):
    """Each row is a text, or a tuple of texts, and a label."""
    texts = [(text,) if isinstance(text, str) else text for text, _ in rows]
    inputs = [list(zip(each)) for each in zip(*texts)] if task == "embed" else [texts]  # noqa: B905
    encode = words.encode_documents if task == "pretrain" else words.encode
    features = [Features.of(TokenBatch.from_arrow(encode(each))) for each in inputs]
    return Examples(features, [label for _, label in rows])


def learner(folder, task, labels, rows, validation=(), **keys):
    judge, settings = objective(folder, task, labels, **keys), spec(task, **keys)
    splits = (examples(judge.tokenizer, each, task) for each in (rows, validation))
    torch.manual_seed(0)
    return learner_class(task)(
        Job(settings, settings.train, Pretrained(folder, "tiny"), judge, *splits)
    )


def tiny_learner(folder, task, **settings):
    """With 160 rows to train on, and 100 to validate on."""
    labels, example = TASKS[task]
    rows = [example(*row) for row in tiny.labelled_rows(260)]
    return learner(folder, task, labels, rows[:160], rows[160:], train=settings)


def trainer(learner, precision=torch.float32):
    return Trainer(
        learner, choose_recipe(learner.job.spec, learner.size, 32), torch.device("cpu"), precision
    )
