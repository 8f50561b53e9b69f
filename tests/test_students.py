import json
import random
import string

import numpy as np
import pytest
import tiny
import torch
import transformers
from project import Project, stages
from safetensors.torch import load_file, save_file
from scipy import stats
from sentence_transformers import SentenceTransformer

from textmill.models import fidelity
from textmill.models.objectives.objective import Limits
from textmill.tally import Tally
from textmill.tasks.export.portable import NoGraphError

FAST = {"export": {"fidelity": "fast"}, "score": {"from": "data"}}
TONIGHT = "from predictions where _file = 'in/2.csv'"


def topical_texts(count, seed, lengths=(3, 8)):
    rng, topical = random.Random(seed), tiny.WORDS[len(tiny.FILLER) :]
    return sorted({" ".join(rng.choices(topical, k=rng.randint(*lengths))) for _ in range(count)})


def random_letters(count, seed):
    rng = random.Random(seed)
    return [" ".join(rng.choices(string.ascii_lowercase, k=20)) for _ in range(count)]


def logits_of(model, texts):
    with torch.no_grad():
        return model(**tiny.tokenizer()(texts, padding=True, return_tensors="pt")).logits


def agreement(project, folder):
    """Of tonight's rows with transformers."""
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    texts, labels = zip(*project.rows(f"select text, prediction {TONIGHT}"), strict=True)
    return np.mean(np.array(["a", "b"])[logits_of(model, list(texts)).argmax(1)] == labels)


@pytest.fixture(scope="module")
def teacher(tmp_path_factory):
    """Its two classes are equally common, and follow the words in part."""
    folder = tmp_path_factory.mktemp("teacher")
    tiny.save(folder, labels=["a", "b"], initializer_range=0.15)
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    logits = logits_of(model, topical_texts(300, 2))
    model.classifier.bias.data -= logits.mean(0)
    for weights in model.classifier.parameters():
        weights.data *= 2 / (logits[:, 0] - logits[:, 1]).std()
    model.save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def _cascade(tmp_path_factory, teacher):
    project = Project(tmp_path_factory.mktemp("cascade"))
    project.write_csv("in/1.csv", "text", zip(topical_texts(5000, 0)))
    project.configure(model=teacher, sources={"data": "in/*.csv"}, **FAST).score()
    return project


@pytest.fixture
def cascade(_cascade, tmp_path):
    return _cascade.copy_to(tmp_path / "cascade")


def test_a_student_answers_the_rows_it_is_sure_of_and_keeps_the_contract(cascade, teacher):
    # On fewer rows, sampling error would be as large as the margin.
    cascade.write_csv("in/2.csv", "text", zip(topical_texts(30_000, 1)))
    night = cascade.command("score", prelude="import sys; sys.modules['torch'] = None")
    assert night.returncode == 0, night.stderr
    shares = dict(cascade.rows(f"select engine, count(*) {TONIGHT} group by 1"))
    assert len(shares) == 2 and 0.2 < shares["onnx-student"] / sum(shares.values()) < 0.99
    assert agreement(cascade, teacher) >= 0.98
    ((engine, rows, same),) = cascade.rows("select engine, checked_rows, same_answer from models")
    assert engine == "onnx-student" and rows >= 500 and same >= 0.98

    stored = cascade.pipeline.sql(
        f"select text, engine, confidence {TONIGHT} order by md5(text) limit 40"
    )
    for size in (1, 40):
        again = cascade.pipeline.predict(stored["text"].to_pylist()[:size])
        assert again.select(stored.column_names) == stored[:size]


def test_drift_retires_the_student_before_its_answers_are_published(cascade, teacher):
    folder = cascade.pipeline.status().model_folder
    info = json.loads((folder / "textmill.json").read_text())
    cascade.write_csv("in/2.csv", "text", zip(topical_texts(300, 1, lengths=(30, 50))))
    summary = cascade.pipeline.score()[1].outcome.summary
    assert "onnx-student did not pass this run's check" in summary
    assert "onnx-student" not in cascade.column(f"select engine {TONIGHT}")
    assert cascade.pipeline.status().engine != "onnx-student"
    assert agreement(cascade, teacher) >= 0.98
    assert json.loads((folder / "textmill.json").read_text()) == info


def test_a_version_gains_its_student_once_there_are_rows_and_keeps_its_int8_graph(trained):
    summary = trained.configure(export={"fidelity": "fast"}).score()[0].outcome.summary
    assert "runs on onnx-int8" in summary and "a student waits" in summary
    graph = trained.stored / "models/v2/model.int8.onnx"
    written = graph.stat().st_mtime_ns
    trained.write_csv("inbox/2.csv", "text,truth", tiny.labelled_rows(1800)[1400:])
    assert stages(trained.pipeline.score()) == ["ingest", "export", "score"]
    assert graph.stat().st_mtime_ns == written and trained.pipeline.plan() == []
    engines = dict(trained.rows("select _file, mode(engine) from predictions group by 1"))
    assert engines == {"inbox/1.csv": "onnx-int8", "inbox/2.csv": "onnx-student"}

    # The live version is still the one with a student.
    assert set(
        trained.configure(export={"fidelity": "high"}).predict("win cash")["engine"].to_pylist()
    ) == {"onnx-int8"}


@pytest.mark.slow
def test_where_no_student_pays_fast_is_high_and_says_so(project, tmp_path):
    folder = tiny.save(tmp_path / "model", labels=list("abcdef"), initializer_range=1.0)
    project.write_csv("data.csv", "text", zip(random_letters(1500, 0)))
    runs = project.configure(model=folder, sources={"data": "data.csv"}, **FAST).score()
    assert "no student pays" in runs[1].outcome.summary
    assert "onnx-student" not in project.column("select distinct engine from predictions")
    assert not list(project.stored.glob("models/v1/*student*")) and project.pipeline.plan() == []
    for rows, expected in ((1600, "a student waits"), (6000, "no student pays")):
        project.write_csv("data.csv", "text", zip(random_letters(rows, 0)))
        assert expected in project.pipeline.score()[1].outcome.summary


@pytest.mark.slow
def test_a_student_with_no_graph_leaves_the_other_engines(trained, monkeypatch):
    def fail(*_):
        raise NoGraphError("It cannot be traced.")

    monkeypatch.setattr("textmill.tasks.export.student.pairs.trace", fail)
    trained.write_csv("inbox/2.csv", "text,truth", tiny.labelled_rows(1800)[1400:])
    trained.configure(export={"fidelity": "fast"}).score()
    assert trained.column("select distinct engine from predictions") == ["onnx-int8"]


@pytest.mark.slow
@pytest.mark.parametrize(("task", "labels"), [("classify", ["a", "b"]), ("regress", ["score"])])
def test_a_published_model_of_pairs_teaches_a_shallower_one(project, tmp_path, task, labels):
    folder = tiny.save(tmp_path / "model", labels=labels, initializer_range=0.1)
    texts = topical_texts(1700, 0)
    weights = load_file(folder / "model.safetensors")
    # The second layer then changes nothing that the first could not do alone.
    for name in (each for each in weights if "layer.1" in each and "output.dense" in each):
        weights[name].zero_()
    save_file(weights, folder / "model.safetensors")
    project.write_csv("data.csv", "a,b", zip(texts, texts[::-1], strict=True))
    sources = {"data": "data.csv"}
    project.configure(task=task, model=folder, text=["a", "b"], sources=sources, **FAST).score()
    assert project.value("select mode(engine) from predictions") == "onnx-student"


@pytest.mark.slow
def test_embeddings_come_from_a_shallower_student(project, tmp_path):
    folder = tiny.save(tmp_path / "model", num_hidden_layers=4, initializer_range=0.1)
    project.write_csv("in/1.csv", "text", zip(topical_texts(1700, 0)))
    project.configure(task="embed", model=folder, sources={"data": "in/*.csv"}, **FAST).score()
    texts = topical_texts(200, 1)
    found = project.pipeline.predict(texts)
    expected = SentenceTransformer(str(folder)).encode(texts, normalize_embeddings=True)
    cosines = (np.array(found["embedding"].to_pylist()) * expected).sum(axis=1)
    assert set(found["engine"].to_pylist()) == {"onnx-student"} and 0.97 <= cosines.mean() < 0.9999


def tagged(text):
    words = text.split()
    return {
        "text": words,
        "label": ["B-spam" if each in tiny.TOPICS["spam"] else "O" for each in words],
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "example", "metric"),
    [
        ("multilabel", lambda text, label: {"text": text, "label": [label]}, "micro_f1"),
        ("regress", lambda text, label: {"text": text, "label": 100 * len(label)}, "pearson"),
        ("tag", lambda text, _: tagged(text), "entity_f1"),
    ],
)
def test_other_tasks_get_a_student_too(project, encoder, task, example, metric):
    rows = tiny.labelled_rows(2000)
    project.write("labelled.json", json.dumps([example(*row) for row in rows[:700]]))
    project.write_csv("data.csv", "text,truth", rows[700:])
    sources, train = (
        {"labelled": "labelled.json", "data": "data.csv"},
        {"from": "labelled", "epochs": 6},
    )
    project.configure(task=task, model=encoder, sources=sources, train=train, **FAST).run()
    assert project.value("select mode(engine) from predictions") == "onnx-student"
    assert project.pipeline.status().metrics["test"][metric] > 0.95


@pytest.mark.parametrize("changed", range(6, 14))
def test_the_margin_is_that_of_an_exact_binomial_interval(changed):
    upper = stats.binomtest(changed, 1000, alternative="less").proportion_ci(0.99).high
    measured = Tally(rows=1000, answers=1000, changed=changed)
    assert fidelity.surely_keeps(measured, Limits(0.02)) == (upper <= 0.02)
