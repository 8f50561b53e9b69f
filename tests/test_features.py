"""Splits, labels and the token cache, through the features stage alone."""

import random
from collections import Counter

import pytest
import tiny

from textmill import UserError
from textmill.spec.load import PipelineFile
from textmill.tasks.context import Context
from textmill.tasks.features import stage
from textmill.warehouse.queries import read_parquet


@pytest.fixture
def prepare(project, encoder):
    """Run the features stage on rows, and return its outcome and each row's split."""

    def prepare(header, rows, train=None, **keys):
        project.write_csv("data.csv", header, rows)
        sources = {"data": {"path": "data.csv", "mode": "mirror"}}
        project.configure(
            model=encoder, sources=sources, train={"from": "data", **(train or {})}, **keys
        ).ingest()
        context = Context(PipelineFile.read(project.file))
        outcome = stage.run(context)
        parts = [
            context.store.parts / part.name for part in context.store.read().training_set.examples
        ]
        return outcome, project.rows(f"select text, label, split from {read_parquet(parts)}")

    return prepare


def test_splits_are_stratified(prepare):
    rows = [(f"text {i}", "rare" if i < 20 else "common") for i in range(220)] + [
        ("only", "single")
    ]
    _, examples = prepare("text,label", rows)
    assert Counter((label, split) for _, label, split in examples) == {
        ("common", "train"): 160,
        ("common", "validation"): 20,
        ("common", "test"): 20,
        ("rare", "train"): 16,
        ("rare", "validation"): 2,
        ("rare", "test"): 2,
        ("single", "train"): 1,
    }


@pytest.mark.parametrize("seed", range(3))
def test_splits_never_change_or_leak_as_rows_arrive(prepare, seed):
    rng, rows, known = random.Random(seed), [], {}
    for _ in range(4):
        for _ in range(80):
            number = rng.randrange(1500)
            text = rng.choice(["text {}", "TEXT  {} "]).format(number)
            rows.append((text, "ab"[number % 2], rng.randrange(500)))
        rng.shuffle(rows)
        _, examples = prepare("text,label,author", rows, {"split": {"group": "author"}})
        for text, _, split in examples:
            assert known.setdefault(" ".join(text.lower().split()), split) == split
    assert set(known.values()) == {"train", "validation", "test"}
    assert len(examples) > 0.9 * len(rows)


def test_a_group_stays_in_one_split(prepare, project):
    rows = [(f"{group} says {i}", "ab"[i % 2], group) for group in range(40) for i in range(5)]
    prepare("text,label,author", rows[::2], {"split": {"group": "author"}})
    _, examples = prepare("text,label,author", rows, {"split": {"group": "author"}})
    assert len({(text.split()[0], split) for text, _, split in examples}) == 40
    assert {split for _, _, split in examples} == {"train", "validation", "test"}


def test_a_row_that_links_two_splits_is_left_out(prepare, capsys):
    rows = [(f"text {i}", "ab"[i % 2], i) for i in range(40)]
    _, examples = prepare("text,label,author", rows, {"split": {"group": "author"}})
    text_in = {split: text for text, _, split in examples}
    bridge = (text_in["test"], "a", text_in["train"].split()[1])
    assert (
        prepare("text,label,author", [*rows, bridge], {"split": {"group": "author"}})[1] == examples
    )
    assert "1 rows are left out" in capsys.readouterr().err


def test_a_split_by_time_holds_out_the_latest_rows(prepare):
    rows = [(f"{day}", "ab"[day % 2], f"2026-01-{day:02}") for day in range(1, 21)]
    _, examples = prepare("text,label,day", rows, {"split": {"time": "day"}})
    in_order = [split for _, _, split in sorted(examples, key=lambda row: int(row[0]))]
    assert in_order == ["train"] * 16 + ["validation"] * 2 + ["test"] * 2


def test_overlap_with_a_given_split_is_counted(prepare, capsys):
    given = {"validation": "from data limit 3", "test": "from data where false"}
    _, examples = prepare("text,label", tiny.labelled_rows(20), given)
    assert Counter(split for _, _, split in examples) == {"train": 20, "validation": 3}
    assert "3 validation rows have a text that is also trained on" in capsys.readouterr().err


def test_unusable_rows_are_left_out_and_the_rest_stay_aligned(prepare, capsys):
    rows = [
        ("a", "x"),
        ("b", None),
        (" ", "y"),
        ("c", " y "),
        ("d", " "),
        ("e", "e\u0301"),
        ("f", "é"),
    ]
    _, examples = prepare("text,label", rows)
    assert sorted(row[:2] for row in examples) == [("a", "x"), ("c", "y"), ("e", "é"), ("f", "é")]
    warnings = capsys.readouterr().err
    assert "1 rows have no text" in warnings and "2 rows have no label" in warnings


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["Good", " good", "bad"], "'Good' and 'good' differ only in case"),
        (["1", "1.0", "0"], "'1' and '1.0' differ"),
        (["a", "a"], "only the label 'a'"),
        ([f"id{i}" for i in range(200)], "does not look like a class"),
    ],
)
def test_labels_that_cannot_train_are_named(prepare, labels, message):
    with pytest.raises(UserError, match=message):
        prepare("text,label", [(f"text {i}", label) for i, label in enumerate(labels)])


def test_only_new_texts_are_tokenized(prepare, project):
    rows = tiny.labelled_rows(50)

    def tokenized(*arguments, **keys):
        return prepare("text,label", *arguments, **keys)[0].rows_computed

    assert tokenized(rows[:40] + rows[:5]) == 40
    assert tokenized(rows) == 10
    assert tokenized(rows, {"learning_rate": 0.5}) == 0
    for shard in project.stored.glob("cache/features/*/*.arrow"):
        shard.write_bytes(shard.read_bytes()[:100])
    assert tokenized(rows) == 50
    assert tokenized(rows, max_length=8) == 50
    assert tokenized(rows, prepare="nfkc") == 50
    project.write("vocab.txt", "\n".join(tiny.VOCABULARY[:40]))
    assert tokenized(rows, tokenizer="vocab.txt") == 50
    project.write("vocab.txt", "\n".join(tiny.VOCABULARY[:41]))
    assert tokenized(rows) == 50
    with pytest.raises(UserError, match="takes 4 to 160 tokens"):
        tokenized(rows, max_length=161)


def test_many_small_classes_still_fill_every_split(prepare):
    _, examples = prepare("text,label", [(f"text {i}", f"class {i % 80}") for i in range(400)])
    sizes = Counter(split for _, _, split in examples)
    assert sizes == pytest.approx({"train": 320, "validation": 40, "test": 40}, abs=3)
    assert len({label for _, label, split in examples if split == "train"}) == 80


def test_an_empty_split_is_pointed_out(prepare, capsys):
    prepare(
        "text,label,author",
        [(f"t {i}", i % 2, "me") for i in range(50)],
        {"split": {"group": "author"}},
    )
    assert "There are no test rows" in capsys.readouterr().err


def test_the_data_check(prepare, project, capsys):
    rows = [
        ("win", "a"),
        ("WIN ", "b"),
        ("rain", "a"),
        ("café", "a"),
        ("win " * 20, "b"),
        ("ป", "a"),
    ]
    given = {"validation": "from data limit 1", "test": "from data limit 0"}
    prepare("text,label", rows, given, max_length=10)
    assert dict(project.rows("from data_check")) == pytest.approx(
        {
            "training_rows": 6,
            "rows_with_no_text": 0,
            "rows_with_no_label": 0,
            "smallest_class": 2,
            "largest_class": 4,
            "duplicate_rows": 1,
            "texts_with_conflicting_labels": 1,
            "validation_rows_trained_on": 1,
            "test_rows_trained_on": 0,
            "share_cut": 1 / 6,
            "unknown_token_rate": 1 / 28,
            "share_losing_marks": 1 / 6,
        }
    )
    warnings = capsys.readouterr().err
    assert "may not know this language" in warnings and "drops accents" in warnings


@pytest.mark.parametrize(
    ("text", "plain"), [("IŞIK İZMİR", "isik izmir"), ("ป่า", "ปา"), ("バス", "ハス")]
)
def test_a_tokenizer_that_merges_words_is_pointed_out(prepare, project, capsys, text, plain):
    project.write("vocab.txt", "\n".join([*tiny.SPECIAL, *f"{text} {plain}".split()]))
    rows = [(text, "a"), (plain, "b")]
    assert sorted(row[:2] for row in prepare("text,label", rows)[1]) == sorted(rows)
    assert "drops accents or tone marks" in capsys.readouterr().err
    prepare("text,label", rows, tokenizer="vocab.txt")
    assert "drops accents or tone marks" not in capsys.readouterr().err
