"""Fine-tuning speed against transformers' Trainer, side by side, on Banking77.

Both make one pass over the same rows in batches of 32, in bf16 where the processor has instructions
for it. Only the steps are timed: not loading, tokenizing, the probe or validation.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import harness
import numpy as np
import torch
import transformers

from textmill.models.base import download
from textmill.models.examples import Examples, Features
from textmill.models.folder import ModelInfo
from textmill.models.objectives import learner_class, objective_class
from textmill.models.objectives.learner import Job
from textmill.models.pretrained import Pretrained
from textmill.spec.schema import Spec
from textmill.tasks.train.checkpoint import Checkpoint
from textmill.tasks.train.devices import has_bf16
from textmill.tasks.train.fit import Trainer
from textmill.tasks.train.recipe import choose_recipe

ROWS_BY_MODEL = {harness.MINILM: 3200, "google-bert/bert-base-uncased": 640}
BATCH_SIZE, ROUNDS, CPU = 32, 3, torch.device("cpu")


def peer_rate(model_id: str, texts: list[str], targets: np.ndarray, bf16: bool) -> float:
    tokenizer = transformers.AutoTokenizer.from_pretrained(model_id)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(model_id, num_labels=77)
    rows = [{**tokenizer(text), "label": int(y)} for text, y in zip(texts, targets, strict=True)]
    with tempfile.TemporaryDirectory() as folder:
        settings = transformers.TrainingArguments(
            folder,
            per_device_train_batch_size=BATCH_SIZE,
            num_train_epochs=1,
            train_sampling_strategy="group_by_length",
            bf16=bf16,
            use_cpu=True,
            save_strategy="no",
            logging_strategy="no",
            report_to="none",
            disable_tqdm=True,
        )
        trainer = transformers.Trainer(
            model, settings, train_dataset=rows, processing_class=tokenizer
        )
        trainer.remove_callback(transformers.PrinterCallback)
        return len(texts) / harness.seconds(trainer.train)


def textmill_rate(model_id: str, texts: list[str], targets: np.ndarray, bf16: bool) -> float:
    settings = {"from": "rows", "epochs": 1, "batch_size": BATCH_SIZE}
    spec = Spec.model_validate(
        {"name": "b", "task": "classify", "model": model_id, "train": settings}
    )
    pretrained = Pretrained(download(model_id, None), model_id)
    tokenizer = pretrained.tokenizer(pretrained.tokenization(spec, 256))
    info = ModelInfo(
        task="classify", labels=list(map(str, range(77))), tokenization=tokenizer.rules
    )
    train = Examples([Features.of(tokenizer.tokens(list(zip(texts))))], list(map(str, targets)))
    objective = objective_class("classify")(info, tokenizer)
    job = Job(spec, spec.train, pretrained, objective, train, train.first(0))
    recipe = choose_recipe(spec, len(texts), pretrained.config.hidden_size)
    trainer = Trainer(learner_class("classify")(job), recipe, CPU, bf16)
    with tempfile.TemporaryDirectory() as folder:
        return len(texts) / trainer.fit(Checkpoint(Path(folder) / "checkpoint")).step_seconds


def main() -> None:
    rows = harness.read_rows("banking77/train.csv")
    order = np.random.default_rng(0).permutation(len(rows))
    targets = np.unique([row["category"] for row in rows], return_inverse=True)[1]
    bf16, table = has_bf16(CPU), []
    for model_id, count in ROWS_BY_MODEL.items():
        print(model_id, file=sys.stderr)
        job = (
            model_id,
            [rows[index]["text"] for index in order[:count]],
            targets[order[:count]],
            bf16,
        )
        contenders = {"Trainer": partial(peer_rate, *job), "textmill": partial(textmill_rate, *job)}
        peer, ours = harness.medians_in_turns(contenders, ROUNDS).values()
        precision = "bf16" if bf16 else "fp32"
        table.append([model_id, precision, f"{peer:.1f}", f"{ours:.1f}", f"{ours / peer:.2f}"])
    header = [
        "training",
        "precision",
        "`Trainer`, length grouping, rows/s",
        "textmill, rows/s",
        "ratio",
    ]
    harness.print_table(header, table)


if __name__ == "__main__":
    main()
