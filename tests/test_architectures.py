import shutil

import numpy as np
import onnx
import onnxruntime
import pytest
import tiny
import torch
import transformers
from project import Project

from textmill import UserError

LABELS = ["z", "a", "m"]


def text_of(tokens):
    return " ".join(tiny.WORDS[(tokens + 5 * i) % len(tiny.WORDS)] for i in range(tokens))


@pytest.mark.parametrize("architecture", tiny.ARCHITECTURES)
def test_a_published_pair_classifier_scores_as_in_transformers(project, tmp_path, architecture):
    folder = tiny.save(tmp_path / "model", architecture, LABELS)
    pairs = [(text_of(a), text_of(b)) for a, b in [(1, 1), (9, 5), (100, 26), (300, 40)]]
    pairs += [(text_of(a), text_of(14 - a)) for a in range(1, 8)]
    project.write_csv("data.csv", "a,b", pairs)
    project.configure(
        model=folder, text=["a", "b"], sources={"data": "data.csv"}, score={"from": "data"}
    ).score()
    found = project.rows("select probabilities, truncated from predictions order by _row")
    expected = tiny.reference_probabilities(folder, pairs, max_length=160)
    assert [dict(values) for values, _ in found] == [
        pytest.approx(each, abs=1e-4) for each in expected
    ]
    assert [truncated for _, truncated in found].count(True) == 1
    assert project.column("select engine from models") == ["onnx-fp32"]


@pytest.mark.parametrize(
    "architecture", ["distilbert", "roberta", "mpnet", "deberta-v2", "modernbert"]
)
@pytest.mark.slow
def test_any_encoder_trains_and_gets_an_int8_graph(project, tmp_path, architecture):
    rows = tiny.labelled_rows(1000)
    project.write_csv("data.csv", "text,label", rows)
    project.configure(
        model=tiny.save(tmp_path / "model", architecture),
        sources={"data": "data.csv"},
        train={"from": "from data where _row <= 300", "epochs": 4},
        score={"from": "from data where _row > 300"},
    ).run()
    assert project.value("select avg((prediction = label)::int) from predictions") > 0.95
    assert project.column("select distinct engine from predictions") == ["onnx-int8"]


def test_the_portable_graph_takes_padded_batches_in_standard_operators(scored, classifier):
    folder = scored.pipeline.status().model_folder
    graph = onnx.load(folder / "model.onnx").graph
    assert {node.domain for node in graph.node} == {""}
    assert [each.name for each in graph.input] == ["input_ids", "attention_mask"]
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    for lengths in ([1], [15], [127], [158], [1, 15, 127, 158, 4, 4, 60]):
        texts = [text_of(length) for length in lengths]
        inputs = tiny.tokenizer()(
            texts, padding=True, return_token_type_ids=False, return_tensors="pt"
        )
        logits = session.run(None, {name: values.numpy() for name, values in inputs.items()})[0]
        assert np.allclose(logits, model(**inputs).logits.detach(), atol=1e-4)


@pytest.mark.slow
def test_weights_over_2_gb_load_after_a_move(project, tmp_path):
    folder = tiny.save(tmp_path / "model", labels=LABELS, vocab_size=17_000_000)
    project.write("data.csv", "text\nwin cash\n")
    project.configure(model=folder, sources={"data": "data.csv"}, score={"from": "data"}).score()
    expected = dict(project.value("select probabilities from predictions"))
    shutil.rmtree(folder)
    moved = Project(project.folder.rename(tmp_path / "moved"))
    assert (moved.stored / "models/v1/model.onnx.data").stat().st_size > 2**31
    assert dict(moved.pipeline.predict("win cash")["probabilities"][0].as_py()) == expected
    shutil.rmtree(moved.folder)


def test_an_older_checkpoint_loads_and_new_weights_in_its_folder_are_noticed(project, tmp_path):
    project.write("data.csv", "text\nwin cash\n")
    folder = tiny.save(tmp_path / "model", labels=LABELS)
    project.configure(model=folder, sources={"data": "data.csv"}, score={"from": "data"})
    expected = tiny.reference_probabilities(folder, ["win cash"])[0]
    weights = transformers.AutoModelForSequenceClassification.from_pretrained(folder).state_dict()
    torch.save(weights, folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    project.pipeline.score()
    assert dict(project.value("select probabilities from predictions")) == pytest.approx(
        expected, abs=1e-4
    )
    tiny.save(folder, labels=LABELS, seed=1)
    assert project.pipeline.plan()[0].stage == "export"


@pytest.mark.parametrize(
    ("settings", "remove", "message"),
    [
        ({}, None, "no trained classification head"),
        ({"labels": ["score"]}, None, "does not pick one of several classes"),
        (
            {"labels": LABELS, "problem_type": "multi_label_classification"},
            None,
            "does not pick one",
        ),
        ({"labels": LABELS}, "tokenizer*", "no tokenizer files"),
        ({"labels": LABELS}, "*.safetensors", "Cannot load the model"),
        ({"labels": LABELS}, "config.json", "not a model folder"),
    ],
)
def test_a_model_that_cannot_classify_is_refused(project, tmp_path, settings, remove, message):
    project.write("data.csv", "text\nwin cash\n")
    folder = tiny.save(tmp_path / "model", **settings)
    for path in folder.glob(remove) if remove else ():
        path.unlink()
    with pytest.raises(UserError, match=message):
        project.configure(
            model=folder, sources={"data": "data.csv"}, score={"from": "data"}
        ).score()
