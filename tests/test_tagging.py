import json
import random

import core
import numpy as np
import pytest
import tiny
import torch
import transformers
from seqeval.metrics import f1_score

from textmill import UserError
from textmill.models.base import download
from textmill.models.objectives.tag.labels import entities_in

TAGS = ["O", "B-food", "I-food", "B-sky", "I-sky"]
PHRASES = {"food": ["lunch", "cash offer"], "sky": ["rain", "snow storm", "windy"]}


def sentence(rng, phrases=3):
    words, tags = [], []
    for _ in range(phrases):
        filler = rng.choices([*tiny.FILLER, "\u200b"], k=rng.randint(1, 3))
        kind = rng.choice(list(PHRASES))
        phrase = rng.choice(PHRASES[kind]).split()
        words += filler + phrase
        tags += ["O"] * len(filler) + [f"{'I' if i else 'B'}-{kind}" for i in range(len(phrase))]
    return words, tags


def label(words, tags):
    return json.dumps({"text": " ".join(words), "label": tags})


def test_tagging_goes_the_whole_way_and_covers_long_texts(project, encoder):
    rng = random.Random(0)
    sentences = [sentence(rng) for _ in range(1200)] + [sentence(rng, 100)]
    lines = ("".join(f"{w}\t{t}\n" for w, t in zip(*each, strict=True)) for each in sentences)
    project.write("data.conll", "\n".join(lines))
    pipeline = project.configure(
        task="tag",
        model=encoder,
        max_length=32,
        sources={"data": "data.conll"},
        train={
            "from": "from data where _row <= 400 or _row > 1200",
            "test": "from data where _row > 1200",
            "epochs": 5,
        },
        score={"from": "from data where _row > 400"},
    )
    pipeline.run()
    assert pipeline.status().metrics["test"]["recall"] > 0.98
    assert project.value("select engine from models") == "onnx-int8"
    text = "the " * 290 + "Snow  storm, lunch"
    (row,) = pipeline.predict(text).to_pylist()
    assert not row["truncated"]
    first = row["entities"][0]
    assert (first["text"], first["label"]) == (text[first["start"] : first["end"]], "sky")
    assert first["text"] == "Snow  storm"
    assert project.value("select count(*) from predictions where len(entities) = 3") > 780
    theirs = transformers.AutoModelForTokenClassification.from_pretrained(
        pipeline.status().model_folder
    )
    assert list(theirs.config.id2label.values()) == TAGS
    project.try_upkeep("_row = 500")


def test_entity_f1_matches_seqeval(encoder):
    rng, objective = random.Random(1), core.objective(encoder, "tag", TAGS)
    words = [rng.choices(tiny.WORDS, k=8) for _ in range(80)]
    true, guessed = ([rng.choices(TAGS, [6, 1, 1, 1, 1], k=8) for _ in words] for _ in range(2))
    guessed[::2] = true[::2]
    rows = [(" ".join(each), label(each, tags)) for each, tags in zip(words, true, strict=True)]
    logits = np.eye(5)[[TAGS.index(tag) for tags in guessed for tag in ("O", *tags, "O")]]
    found = objective.evaluate(lambda _: logits, core.examples(objective.tokenizer, rows, "tag"))
    assert found.metrics["entity_f1"] == pytest.approx(f1_score(true, guessed))
    assert found.metrics["macro_f1"] == pytest.approx(f1_score(true, guessed, average="macro"))


def test_a_taggers_confidence_is_how_often_its_entities_are_right(encoder):
    rng = random.Random(2)
    sentences = [sentence(rng) for _ in range(460)]
    # A quarter of the validation rows have no entity marked, so as many found ones are wrong.
    sentences[160::4] = [(words, ["O"] * len(words)) for words, _ in sentences[160::4]]
    rows = [(" ".join(words), label(words, tags)) for words, tags in sentences]
    learner = core.learner(encoder, "tag", TAGS, rows[:160], rows[160:])
    optimizer = torch.optim.Adam(learner.network.parameters(), 0.01)
    for _ in range(40):
        optimizer.zero_grad()
        sum(learner.losses(np.arange(160), None)).backward()
        optimizer.step()
    before = learner.evaluate().metrics
    learner.finish()
    after = learner.evaluate().metrics
    assert after["entity_f1"] == before["entity_f1"] and 0.7 < after["precision"] < 0.8
    assert after["ece_uncalibrated"] == pytest.approx(before["ece"], abs=1e-4)
    assert after["ece"] < 0.05 < 0.2 < before["ece"]


@pytest.mark.parametrize(
    "tags",
    [
        ["B-x", "I-x", "B-x", "O"],
        "B-x E-x S-x O",
        ["I-x", "I-x", "B-x", "O"],
        [{"start": 0, "end": 4, "label": "x"}, {"start": 4, "end": 5, "label": "x"}],
        '[[4, 5, "x"], [0, 3, "x"]]',
    ],
)
def test_labels_as_tags_or_spans(tags):
    assert entities_in(label(list("abcd"), tags)) == [(0, 3, "x"), (4, 5, "x")]


@pytest.mark.parametrize(
    ("tags", "message"),
    [
        (["O"], "1 tags for 2 words"),
        ([0, 1], "neither tag names"),
        ("0 1", "numbers for tags"),
        ([[0, 1, None]], "neither tag names"),
        ([[0, 99, "x"]], "covers no text"),
    ],
)
def test_unusable_tags_are_named(project, encoder, tags, message):
    project.write("data.jsonl", json.dumps({"text": "a b", "tags": tags}))
    with pytest.raises(UserError, match=message):
        project.configure(
            task="tag", model=encoder, sources={"data": "data.jsonl"}, train={"from": "data"}
        ).run()


def test_a_published_tagger_finds_what_its_pipeline_finds():
    folder = download("dslim/bert-base-NER", None)
    texts = ["Wolfgang Schäuble's aide (UNESCO) flew to Ouagadougou, then New York.", "none here"]
    objective = core.objective(folder, "tag")
    network = core.learner_class("tag").load(core.Pretrained(folder, "ner"), objective.info)
    batch = objective.tokenizer.tokens(rows := list(zip(texts)))
    outputs = network.reference_outputs(batch, objective.tokenizer.rules, lambda _: None)
    ours = objective.decode(outputs, batch, rows)["entities"].to_pylist()
    theirs = transformers.pipeline("ner", str(folder), aggregation_strategy="first")(texts)
    assert len(ours[0]) == 4
    assert [[(e["label"], e["start"], e["end"], e["confidence"]) for e in row] for row in ours] == [
        [
            (e["entity_group"], e["start"], e["end"], pytest.approx(e["score"], abs=1e-4))
            for e in row
        ]
        for row in theirs
    ]


@pytest.mark.parametrize(("span", "found"), [((4, 9), "#rain"), ((5, 9), "rain")])
def test_a_hashtag_is_one_word_unless_the_labels_take_it_apart(encoder, span, found):
    text = "the #rain http://a.b/rain."
    label = json.dumps({"text": text, "label": [[*span, "sky"]]})
    learner = core.learner(encoder, "tag", ["O", "B-sky", "I-sky"], [(text, label)])
    objective = learner.job.objective
    batch = objective.tokenizer.tokens([(text,)])
    every_word = np.tile([0.0, 1.0, 0.0], (len(batch.ids), 1))
    (entities,) = objective.decode(every_word, batch, [(text,)])["entities"].to_pylist()
    words = [each["text"] for each in entities]
    assert found in words
    assert (words == ["the", "#rain", "http://a.b/rain", "."]) == (found == "#rain")
