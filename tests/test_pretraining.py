import json
import random

import core
import numpy as np
import pytest
import tiny
import torch
import transformers
from project import Project

from textmill import UserError
from textmill.cli.main import main
from textmill.models.objectives.pretrain.masking import Masker
from textmill.models.objectives.pretrain.sequences import Sequences
from textmill.spec.modelling import Masking
from textmill.tasks.train.checkpoint import Checkpoint

SHAPE = {"layers": 1, "width": 32, "heads": 2}
FACTS = ["rain is wet.", "fire is hot.", "snow is cold.", "grass is green."]


@pytest.fixture(scope="module")
def pretrained(tmp_path_factory):
    project, rng = Project(tmp_path_factory.mktemp("pretrained")), random.Random(0)
    documents = ("\n".join(rng.choices(FACTS, k=6)) for _ in range(300))
    project.write("corpus.jsonl", "\n".join(json.dumps({"text": each}) for each in documents))
    project.write("gaps.txt", "fire is [MASK].\n[MASK] [MASK] wet.\nno gap\n")
    project.configure(
        task="pretrain",
        model=SHAPE,
        tokenizer={"train": "wordpiece", "size": 120},
        max_length=6,
        sources={"corpus": "corpus.jsonl", "gaps": "gaps.txt"},
        train={
            "from": "corpus",
            "steps": 500,
            "learning_rate": 5e-3,
            "snapshot_every": 250,
            "patience": 10,
        },
        score={"from": "gaps"},
    ).run()
    return project


def test_a_model_from_scratch_fills_in_masks_as_transformers_does(pretrained):
    status = pretrained.pipeline.status()
    assert status.metrics["test"]["masked_accuracy"] > 0.7
    rows = pretrained.rows("select prediction, candidates from predictions order by _row")
    assert [len(candidates) for _, candidates in rows] == [1, 2, 0]
    assert rows[0][0] == "fire is hot."
    theirs = transformers.pipeline("fill-mask", str(status.model_folder))("fire is [MASK].")[0]
    assert rows[0][1][0][0] == {
        "piece": "hot",
        "probability": pytest.approx(theirs["score"], abs=1e-4),
    }
    assert pretrained.pipeline.predict("a")["candidates"].to_pylist() == [[]]
    assert status.engine == "onnx-fp32"


def test_upkeep(pretrained, tmp_path):
    pretrained.copy_to(tmp_path / "copy").try_upkeep("text = 'no gap'")


@pytest.mark.slow
def test_another_pipeline_starts_from_it_or_from_a_snapshot(pretrained, project):
    project.write_csv("data.csv", "text,label", [(f"{i} {FACTS[i % 2]}", i % 2) for i in range(60)])
    sections = {
        "warehouse": pretrained.warehouse,
        "sources": {"data": "data.csv"},
        "train": {"from": "data"},
    }
    pipeline = project.configure(name="next", model="pipeline:p@250", **sections)
    pipeline.run()
    assert pipeline.predict(FACTS[:2])["prediction"].to_pylist() == ["0", "1"]
    assert project.configure(model="pipeline:p").plan()[0].stage == "features"
    with pytest.raises(UserError, match=r"snapshots at the steps \[250, 500\]"):
        project.configure(model="pipeline:p@7").plan()
    with pytest.raises(UserError, match="'other' has no live model"):
        project.configure(model="pipeline:other").plan()


def test_tokens_shows_the_masked_input_and_its_labels(project, capsys):
    project.write(
        "vocab.txt",
        "[PAD] [UNK] [CLS] [SEP] [MASK] film çok güzel ##di".replace(" ", "\r\n"),
    )
    project.configure(
        task="pretrain", model=SHAPE, tokenizer="vocab.txt", train={"from": "select 'a' as text"}
    )

    def tokens(*arguments):
        assert main(["tokens", str(project.file), "--format", "json", *arguments]) == 0
        rows = json.loads(capsys.readouterr().out)
        return {name: [row[name] for row in rows] for name in rows[0]}

    found = tokens("film çok güzeldi", "--mask", "güzel")
    assert found["piece"] == ["[CLS]", "film", "çok", "güzel", "##di", "[SEP]"]
    assert (found["masked_id"], found["label"]) == (
        [2, 5, 6, 4, 8, 3],
        [-100, -100, -100, 7, -100, -100],
    )
    assert tokens("film çok güzeldi", "--mask")["label"].count(-100) == 5
    found = tokens("film", "çok")
    assert (found["segment"], found["attention_mask"]) == ([0, 0, 0, 1, 1], [1] * 5)


def masked(encoder, texts, **settings):
    words, rng = core.tokenizer(encoder, "pretrain", 160), np.random.default_rng(0)
    masker, batch = Masker(words, Masking(**settings)), words.tokens(list(zip(texts)))
    hidden = masker.hide(batch, masker.choose(batch, rng), rng)
    return batch, hidden, hidden.marks["label"] != -100


def test_masks_take_15_percent_by_the_80_10_10_rule(encoder):
    batch, hidden, chosen = masked(encoder, ["win rain goal the " * 6] * 2000)
    assert chosen.sum() / (24 * 2000) == pytest.approx(0.15, abs=0.003)
    assert (batch.ids[chosen] > 4).all() and (hidden.ids == batch.ids)[~chosen].all()
    shares = (hidden.ids[chosen] == 4).mean(), (hidden.ids == batch.ids)[chosen].mean()
    assert shares == pytest.approx((0.8, 0.1), abs=0.015)
    assert len(np.unique(chosen.reshape(2000, -1), axis=0)) > 1500


def test_whole_words_and_the_cap(encoder):
    _, _, chosen = masked(encoder, ["winxy " * 30] * 200, whole_words=True, max_per_sequence=7)
    of_words = chosen.reshape(200, -1)[:, 1:-1].reshape(200, 30, 3).sum(axis=2)
    assert set(of_words.ravel()) == {0, 3} and set(of_words.sum(axis=1)) == {6}


def test_a_phrase_with_no_spaces_is_not_one_word(encoder):
    assert masked(encoder, ["x" * 40] * 50, whole_words=True)[2].sum() == 6 * 50


def test_sentences_are_packed_whole_and_halves_are_labelled(encoder):
    words = core.tokenizer(encoder, "pretrain", 10)
    rows = [
        ("win cash\nwin prize\nwin offer\n\nwin win\n" + "cash " * 9, ""),
        ("rain snow\nwind storm", ""),
    ]
    documents = core.examples(words, rows, "pretrain").inputs[0]

    def texts(batch):
        return [words.decode(ids.tolist()) for ids in np.split(batch.ids, batch.offsets[1:-1])]

    assert texts(Sequences(documents, words.rules, False).whole(np.arange(4))) == [
        "[CLS] win cash win prize win offer win win [SEP]",
        "[CLS] " + "cash " * 8 + "[SEP]",
        "[CLS] cash [SEP]",
        "[CLS] rain snow wind storm [SEP]",
    ]
    sequences = Sequences(documents, words.rules, True)
    batch, swapped = sequences.in_halves(np.full(200, len(sequences) - 1), np.random.default_rng(0))
    assert [
        text != "[CLS] rain snow [SEP] wind storm [SEP]" for text in texts(batch)
    ] == swapped.tolist()
    assert 40 < swapped.sum() < 120 and batch.segments[:5].tolist() == [0, 0, 0, 0, 1]


@pytest.mark.parametrize("architecture", ["bert", "distilbert", "roberta", "modernbert"])
def test_logits_at_masks_are_those_of_the_whole_model(tmp_path, architecture):
    learner = core.learner(tiny.save(tmp_path, architecture), "pretrain", [], [("win", "")])
    network = learner.network.eval()
    batch = learner.job.objective.tokenizer.tokens([("win [MASK] a [MASK]",), ("[MASK]",), ("a",)])
    inputs = network.inputs(batch)
    expected = network.model(**inputs).logits[inputs["input_ids"] == 4]
    torch.testing.assert_close(network(**inputs), expected)
    with network.fast(torch.float32):
        torch.testing.assert_close(network.outputs(batch), expected, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("next_sentence", [False, True])
def test_texts_with_little_or_nothing_to_mask_have_a_finite_loss(encoder, tmp_path, next_sentence):
    rows = [("win", ""), ("ป", ""), ("\u200b", "")]
    learner = core.learner(
        encoder,
        "pretrain",
        [],
        rows,
        rows,
        train={"steps": 6, "batch_size": 1},
        next_sentence=next_sentence,
    )
    history = core.trainer(learner).fit(Checkpoint(tmp_path / "c")).history
    assert np.isfinite([value for figures in history for value in figures.values()]).all()
    assert ("next_sentence_accuracy" in history[-1]) == next_sentence
