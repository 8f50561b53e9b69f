"""The compute core by itself, with no warehouse."""

import torch

from textmill.models.batch import TokenBatch
from textmill.models.examples import Examples, Features
from textmill.models.folder import ModelInfo
from textmill.models.objectives import learner_class, objective_class
from textmill.models.objectives.learner import Job
from textmill.models.pretrained import Pretrained
from textmill.spec.schema import Spec
from textmill.tasks.train.fit import Trainer
from textmill.tasks.train.recipe import choose_recipe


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


def trainer(learner, bf16=False):
    return Trainer(
        learner, choose_recipe(learner.job.spec, learner.size, 32), torch.device("cpu"), bf16
    )
