"""How soon MiniLM reaches 92% on Banking77's test file, beside `Trainer` at several learning rates.

Both train on the same rows. The clock runs from a loaded model and tokenized rows, and stops while
the test rows are scored. textmill also chooses its probe on validation rows, which is timed.
"""

import math
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import harness
import learners
import numpy as np
import timing
import torch
import transformers

from textmill.tasks.train.checkpoint import Checkpoint
from textmill.tasks.train.fit import Trainer
from textmill.tasks.train.recipe import choose_recipe

TARGET, VALIDATION_ROWS = 0.92, 500
PEER_RUNS = [(2, 3e-4), (2, 6e-4), (3, 4e-4)]
"""Epochs and learning rates."""
LOOKS = (0.5, 0.65, 0.8, 0.9, 1.0)
"""Shares of a peer's run."""


class Clock:
    def __init__(self) -> None:
        self._start, self.points = time.perf_counter(), []

    def look(self, measure) -> None:
        now = time.perf_counter()
        self.points.append((now - self._start, measure()))
        print(self.points[-1], file=sys.stderr)
        self._start += time.perf_counter() - now

    def row(self, title: str) -> list[str]:
        reached = min((at for at, accuracy in self.points if accuracy >= TARGET), default=math.inf)
        end, accuracy = self.points[-1]
        return [title, f"{reached:.0f}".replace("inf", "never"), f"{end:.0f}", f"{accuracy:.2%}"]


def peer(train: list, test: list, epochs: int, rate: float) -> list[str]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(harness.MINILM)
    classes = sorted({label for _, label in train})
    train, test = (
        [{**tokenizer(text), "label": classes.index(label)} for text, label in rows]
        for rows in (train, sorted(test, key=lambda row: len(row[0])))
    )
    transformers.set_seed(0)
    loader = transformers.AutoModelForSequenceClassification
    # The faster one on a CPU in bf16, as `training.py` finds.
    attention = "eager" if learners.PRECISION is torch.bfloat16 else "sdpa"
    model = loader.from_pretrained(
        harness.MINILM, num_labels=len(classes), attn_implementation=attention
    )
    collator = transformers.DataCollatorWithPadding(tokenizer)

    def accuracy() -> float:
        found = judge.predict(test)
        return float(np.mean(found.predictions.argmax(axis=1) == found.label_ids))

    class Look(transformers.TrainerCallback):
        def on_step_end(self, args, state, control, **_) -> None:
            if state.global_step in [int(share * state.max_steps) for share in LOOKS]:
                clock.look(accuracy)

    with tempfile.TemporaryDirectory() as folder:
        settings = learners.peer_arguments(folder, epochs, rate, 0)
        judge = transformers.Trainer(model, transformers.TrainingArguments(**settings), collator)
        grouped = transformers.TrainingArguments(
            **settings, train_sampling_strategy="group_by_length"
        )
        trainer, clock = (
            transformers.Trainer(model, grouped, collator, train, callbacks=[Look()]),
            Clock(),
        )
        learners.step_seconds(trainer)
    return clock.row(f"`Trainer`, {epochs} epochs at {rate:g}")


def ours(train: list, test: list) -> list[str]:
    def made(rows: list):
        texts, labels = map(list, zip(*rows, strict=True))
        return learners.learner(
            "classify", harness.MINILM, [texts], labels, 32, train={"from": "x"}
        )

    learner, held_out = made(train[VALIDATION_ROWS:]), made(test).job.train
    learner.job = job = replace(learner.job, validation=made(train[:VALIDATION_ROWS]).job.train)
    start = learner.start

    def accuracy() -> float:
        return job.objective.evaluate(learner.run, held_out).metrics["accuracy"]

    # The probe is what a training that stops at step 0 keeps.
    learner.start = lambda record: start(lambda found: (record(found), clock.look(accuracy)))
    recipe, clock = (
        choose_recipe(job.spec, learner.size, job.pretrained.config.hidden_size),
        Clock(),
    )
    with tempfile.TemporaryDirectory() as folder:
        Trainer(learner, recipe, learners.CPU, learners.PRECISION).fit(
            Checkpoint(Path(folder, "c"))
        )
    with learner.network.fast(learners.PRECISION):
        clock.look(accuracy)
    return clock.row("textmill, defaults")


def main() -> None:
    train, test = (
        harness.shuffled((row["text"], row["category"]) for row in harness.read_rows(name))
        for name in ("banking77/train.csv", "banking77/test.csv")
    )
    table = [ours(train, test), *(peer(train, test, *run) for run in PEER_RUNS)]
    timing.print_table(
        ["trainer", "seconds to 92%", "seconds in all", "accuracy at the end"], table
    )


if __name__ == "__main__":
    main()
