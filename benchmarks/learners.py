"""textmill's training loop by itself, and the settings that its peers share with it."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch
import transformers

from textmill.models.base import download
from textmill.models.batch import TokenBatch
from textmill.models.examples import Examples, Features
from textmill.models.folder import ModelInfo
from textmill.models.objectives import learner_class, objective_class
from textmill.models.objectives.learner import Job, Learner
from textmill.models.pretrained import Pretrained
from textmill.models.tokenizer import Tokenizer
from textmill.spec.schema import Spec
from textmill.tasks.train.checkpoint import Checkpoint
from textmill.tasks.train.devices import precision_for
from textmill.tasks.train.fit import Trainer
from textmill.tasks.train.recipe import choose_recipe

CPU = torch.device("cpu")
PRECISION = precision_for(CPU)


def learner(
    task: str, model: str, columns: list[list[str]], labels: list[str], batch_size: int, **keys
) -> Learner:
    """For one pass over the rows, unless `keys` has its own `train`."""

    def examples(tokenizer: Tokenizer) -> Examples:
        encode = tokenizer.encode_documents if task == "pretrain" else tokenizer.encode
        batches = (TokenBatch.from_arrow(encode(list(zip(each)))) for each in columns)
        return Examples(list(map(Features.of, batches)), labels)

    keys = {"train": {"from": "rows", "epochs": 1, "batch_size": batch_size}, **keys}
    return of_examples(task, download(model, None), examples, labels, **keys)


def of_examples(
    task: str, model: Path, examples: Callable[[Tokenizer], Examples], labels: list[str], **keys
) -> Learner:
    spec = Spec.model_validate({"name": "b", "task": task, "model": str(model), **keys})
    pretrained = Pretrained(model, str(model))
    tokenizer = pretrained.tokenizer(pretrained.tokenization(spec, spec.max_length or 256))
    classes = sorted(set(labels)) if task == "classify" else []
    info = ModelInfo(task=task, labels=classes, tokenization=tokenizer.rules)
    rows, objective = examples(tokenizer), objective_class(task)(info, tokenizer)
    return learner_class(task)(Job(spec, spec.train, pretrained, objective, rows, rows.first(0)))


def rows_per_second(learner: Learner, device: torch.device = CPU) -> float:
    """Of the steps alone."""
    learner.start = lambda record: record(None)
    recipe = choose_recipe(
        learner.job.spec, learner.size, learner.job.pretrained.config.hidden_size
    )
    with tempfile.TemporaryDirectory() as folder:
        checkpoint = Checkpoint(Path(folder) / "checkpoint")
        state = Trainer(learner, recipe, device, precision_for(device)).fit(checkpoint)
    return learner.size / state.step_seconds


def peer_arguments(
    folder: str,
    epochs: int,
    rate: float,
    seed: int,
    batch_size: int = 32,
    device: torch.device = CPU,
) -> dict:
    return {
        "output_dir": folder,
        "num_train_epochs": epochs,
        "learning_rate": rate,
        "per_device_train_batch_size": batch_size,
        "per_device_eval_batch_size": 32,
        "warmup_steps": 0.1,
        "seed": seed,
        "bf16": precision_for(device) == torch.bfloat16,
        "fp16": precision_for(device) == torch.float16,
        "use_cpu": device == CPU,
        "save_strategy": "no",
        "report_to": "none",
        "disable_tqdm": True,
    }


class _Stopwatch(transformers.TrainerCallback):
    start = end = 0.0

    def on_step_begin(self, *_, **__) -> None:
        self.start = self.start or time.perf_counter()

    def on_step_end(self, _arguments, state, *_, **__) -> None:
        if state.global_step == state.max_steps and torch.cuda.is_available():
            torch.cuda.synchronize()
        self.end = time.perf_counter()


def step_seconds(trainer: transformers.Trainer) -> float:
    """Train, and time it from the first step's start to the last one's end."""
    trainer.remove_callback(transformers.PrinterCallback)
    trainer.add_callback(stopwatch := _Stopwatch())
    trainer.train()
    return stopwatch.end - stopwatch.start
