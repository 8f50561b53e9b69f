"""Training steps beside `Trainer` and sentence-transformers, on the same rows and batch size.

All use bf16 where the processor has instructions for it. Only the steps are timed, in which
sentence-transformers also tokenizes.
Give words of the titles as arguments, to run only those.
"""

import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from functools import partial

import cases
import datasets
import harness
import learners
import numpy as np
import sentence_transformers
import timing
import torch
import transformers
from sentence_transformers.sentence_transformer import losses
from transformers.trainer_pt_utils import get_length_grouped_indices

from textmill.models.objectives.pretrain.sequences import Sequences
from textmill.tasks.train.devices import name_of

BATCH_SIZE, ROUNDS = 32, 3
DISTILBERT = "distilbert/distilbert-base-uncased"
ATTENTIONS = "sdpa", "eager"
Contenders = tuple[Callable[[str], float], Callable[[], float]]
"""Each gives rows/s: the peer with one of `ATTENTIONS`, and textmill."""


def trainer_rate(model: torch.nn.Module, rows: list[dict], collator, batch_size: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        settings = learners.peer_arguments(folder, 1, 1e-4, 0, batch_size)
        arguments = transformers.TrainingArguments(**settings, train_sampling_strategy="sequential")
        trainer = transformers.Trainer(model, arguments, collator, rows)
        return len(rows) / learners.step_seconds(trainer)


def fine_tuning(model: str, steps: int) -> Contenders:
    """The peer gets a sample of the batches that length grouping makes of all training rows."""
    tokenizer, labelled = (
        transformers.AutoTokenizer.from_pretrained(model),
        cases.banking77().labelled,
    )
    lengths = [len(ids) for ids in tokenizer([text for text, _ in labelled]).input_ids]
    order = get_length_grouped_indices(
        lengths, BATCH_SIZE, generator=torch.Generator().manual_seed(0)
    )
    batches = np.reshape(order[: len(order) // BATCH_SIZE * BATCH_SIZE], (-1, BATCH_SIZE))
    chosen = np.random.default_rng(0).permutation(batches)[:steps].ravel()
    texts, labels = map(list, zip(*(labelled[index] for index in chosen), strict=True))
    classes, targets = np.unique(labels, return_inverse=True)
    rows = [{**tokenizer(text), "label": int(y)} for text, y in zip(texts, targets, strict=True)]

    def peer(attention: str) -> float:
        loader = transformers.AutoModelForSequenceClassification
        network = loader.from_pretrained(
            model, num_labels=len(classes), attn_implementation=attention
        )
        return trainer_rate(
            network, rows, transformers.DataCollatorWithPadding(tokenizer), BATCH_SIZE
        )

    learner = partial(learners.learner, "classify", model, [texts], labels, BATCH_SIZE)
    return peer, lambda: learners.rows_per_second(learner())


def triplets(model: str, steps: int) -> Contenders:
    """Two questions with one intent, and one with another. No text is used twice."""
    by_label, rng = defaultdict(list), np.random.default_rng(0)
    for text, label in cases.banking77().labelled:
        by_label[label].append(text)
    drawn = (rng.choice(sorted(by_label), 2, replace=False) for _ in range(steps * BATCH_SIZE))
    rows = [[by_label[label].pop() for label in (same, same, other)] for same, other in drawn]
    columns = dict(
        zip(("anchor", "positive", "negative"), map(list, zip(*rows, strict=True)), strict=True)
    )

    def peer(attention: str) -> float:
        network = sentence_transformers.SentenceTransformer(
            model, model_kwargs={"attn_implementation": attention}
        )
        with tempfile.TemporaryDirectory() as folder:
            settings = learners.peer_arguments(folder, 1, 1e-4, 0)
            trainer = sentence_transformers.SentenceTransformerTrainer(
                network,
                sentence_transformers.SentenceTransformerTrainingArguments(**settings),
                datasets.Dataset.from_dict(columns),
                loss=losses.TripletLoss(network),
            )
            return len(rows) / learners.step_seconds(trainer)

    given = "embed", model, list(columns.values()), ["null"] * len(rows), BATCH_SIZE
    return peer, lambda: learners.rows_per_second(learners.learner(*given, loss="triplet"))


def masked_lm(model: str, articles: int, batch_size: int = 16, length: int = 128) -> Contenders:
    """Both get the sequences that textmill packs, and the peer's are grouped by length."""
    texts = cases.ag_news().earlier[:articles]
    given = "pretrain", model, [texts], ["null"] * articles, batch_size
    job = learners.learner(*given, max_length=length).job
    sequences = Sequences(job.train.inputs[0], job.objective.info.tokenization, False)
    batch = sequences.whole(np.arange(len(sequences)))
    rows = [
        {"input_ids": ids.tolist()}
        for ids in sorted(np.split(batch.ids, batch.offsets[1:-1]), key=len)
    ]
    collator = transformers.DataCollatorForLanguageModeling(
        transformers.AutoTokenizer.from_pretrained(model)
    )

    def peer(attention: str) -> float:
        loader = transformers.AutoModelForMaskedLM
        network = loader.from_pretrained(model, attn_implementation=attention)
        return trainer_rate(network, rows, collator, batch_size)

    return peer, lambda: learners.rows_per_second(learners.learner(*given, max_length=length))


CONTESTS = {
    "Fine-tuning MiniLM": ("`Trainer`", partial(fine_tuning, harness.MINILM, 30)),
    "Fine-tuning BERT-base": ("`Trainer`", partial(fine_tuning, harness.BERT_BASE, 16)),
    "Triplets, MiniLM": ("sentence-transformers", partial(triplets, harness.MINILM, 8)),
    "Masked LM, DistilBERT": ("`Trainer`", partial(masked_lm, DISTILBERT, 80)),
}


def main(words: list[str]) -> None:
    table = []
    for title, (name, contest) in CONTESTS.items():
        if any(word in title for word in words) or not words:
            rival, own = contest()
            contenders = {each: partial(rival, each) for each in ATTENTIONS} | {"textmill": own}
            rates = timing.medians_in_turns(contenders, ROUNDS)
            best = max(ATTENTIONS, key=rates.get)
            peer, ours = rates[best], rates["textmill"]
            figures = f"{peer:.1f}", f"{ours:.1f}", f"{ours / peer:.2f}"
            table.append([title, f"{name}, {best}", *figures])
    precision = name_of(learners.PRECISION)
    timing.print_table([f"in {precision}", "peer", "its rows/s", "textmill's", "ratio"], table)


if __name__ == "__main__":
    main(sys.argv[1:])
