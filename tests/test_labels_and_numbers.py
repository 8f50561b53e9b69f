"""`multilabel`, `regress`, class weights, probes, and long texts."""

import json
import random

import core
import numpy as np
import pytest
import tiny
import torch
import transformers
from project import stages
from scipy import stats
from sentence_transformers import CrossEncoder, SentenceTransformer
from sklearn import metrics

from textmill import UserError
from textmill.models import framing
from textmill.tasks.train.checkpoint import Checkpoint

TOPICS = list(tiny.TOPICS)


def mixed_rows(count):
    rng = random.Random(0)
    for index in range(count):
        topics = rng.sample(TOPICS, rng.randint(0, 2))
        words = [rng.choice(tiny.TOPICS[each]) for each in topics] + rng.choices(tiny.FILLER, k=5)
        yield {"id": index, "text": " ".join(rng.sample(words, len(words))), "labels": topics}


def test_multilabel_goes_the_whole_way(project, encoder):
    project.write("data.jsonl", "\n".join(map(json.dumps, mixed_rows(1500))))
    pipeline = project.configure(
        task="multilabel",
        model=encoder,
        sources={"data": "data.jsonl"},
        train={"from": "from data where id < 700", "epochs": 8, "learning_rate": 3e-3},
        score={"from": "from data where id >= 700"},
    )
    pipeline.run()
    same = "select avg((list_sort(prediction) = list_sort(labels))::int) from predictions"
    assert project.value(same) > 0.95
    folder = pipeline.status().model_folder
    assert project.value("select engine from models") == "onnx-int8"
    found = dict(pipeline.predict("win rain")["probabilities"][0].as_py())
    expected = torch.tensor(SentenceTransformer(str(folder)).encode("win rain")).sigmoid()
    assert list(found.values()) == pytest.approx(expected.tolist(), abs=0.02)
    assert sum(found.values()) > 1.5
    project.try_upkeep("id = 700")


def test_thresholds_are_tuned_on_validation_rows(encoder):
    rows = [(row["text"], json.dumps(row["labels"])) for row in mixed_rows(300)]
    learner = core.learner(encoder, "multilabel", TOPICS, rows[:100], rows[100:])
    # A timid model: right in its order, but never above 0.27.
    learner.run = lambda _: 2.0 * learner.objective.targets([label for _, label in rows[100:]]) - 3
    assert learner.evaluate().metrics["micro_f1"] == 0
    learner.finish()
    assert learner.evaluate().metrics["micro_f1"] == 1


@pytest.mark.parametrize(
    "label", [["a", "b"], "a,b", " b ; a", "a|b", '["a", "b"]', "['a', 'b']", "['a' 'b']", "[a, b]"]
)
def test_lists_of_labels_as_people_write_them(encoder, label):
    objective = core.objective(encoder, "multilabel", ["a", "b", "c"])
    assert objective.targets([json.dumps(label)]).tolist() == [[True, True, False]]


def test_label_ids_are_not_taken_for_decimals(project, encoder):
    project.write("data.csv", 'text,ids\na,1\nb,"1,10"\n')
    rows = {"from": "select text, ids as labels from data"}
    with pytest.raises(UserError, match="Make that column text"):
        project.configure(
            task="multilabel", model=encoder, sources={"data": "data.csv"}, train=rows
        ).run()


def test_multilabel_and_regression_figures_match_the_libraries(encoder):
    rng = np.random.default_rng(0)
    targets = rng.random((200, 3)) < 0.3
    logits = rng.normal(size=(200, 3)) + 2 * targets - 1
    found = core.objective(encoder, "multilabel", list("abc")).judge(logits, targets).metrics
    for average in ("micro", "macro"):
        expected = metrics.f1_score(targets, logits > 0, average=average)
        assert found[f"{average}_f1"] == pytest.approx(expected)
    assert found["auc"] == pytest.approx(metrics.roc_auc_score(targets, logits))
    values = logits[:, 0] + logits[:, 1]
    assert core.objective(encoder, "regress").judge(logits[:, :1], values).metrics == pytest.approx(
        {
            "pearson": np.corrcoef(logits[:, 0], values)[0, 1],
            "spearman": stats.spearmanr(logits[:, 0], values).statistic,
            "rmse": metrics.root_mean_squared_error(values, logits[:, 0]),
            "mae": metrics.mean_absolute_error(values, logits[:, 0]),
        }
    )


def test_regression_answers_in_the_labels_own_units(project, encoder):
    values = dict(zip(TOPICS, ["-40", "250", "3,5", "100"], strict=True))
    project.write_csv(
        "data.csv", "text,label", [(t, values[y]) for t, y in tiny.labelled_rows(1300)]
    )
    project.configure(
        task="regress",
        model=encoder,
        sources={"data": "data.csv"},
        train={"from": "from data where _row <= 600", "epochs": 8, "learning_rate": 3e-3},
        score={"from": "from data where _row > 600"},
    ).run()
    means = dict(project.rows("select label, avg(prediction) from predictions group by 1"))
    assert means == pytest.approx({each: each for each in (-40, 3.5, 100, 250)}, abs=8)
    assert project.rows("select engine, same_answer >= 0.99 from models") == [("onnx-int8", True)]
    project.try_upkeep("_row = 1300")
    project.write_csv("data.csv", "text,label", [("a", "1"), ("b", "high")])
    with pytest.raises(UserError, match='"high" is not a number'):
        project.configure(sources={"data": {"path": "data.csv", "mode": "mirror"}}).train()


@pytest.mark.parametrize(
    "settings", [{}, {"sbert_ce_default_activation_function": "torch.nn.modules.linear.Identity"}]
)
def test_a_published_cross_encoder_scores_as_in_its_library(project, tmp_path, settings):
    folder = tiny.save(tmp_path / "model", labels=["score"], **settings)
    pairs = [("win cash", "a prize today"), ("rain", "the team is here")]
    project.write_csv("data.csv", "a,b", pairs)
    pipeline = project.configure(
        task="regress",
        model=folder,
        text=["a", "b"],
        sources={"data": "data.csv"},
        score={"from": "data"},
    )
    pipeline.score()
    found = project.column("select prediction from predictions order by _row")
    for each in (folder, pipeline.status().model_folder):
        assert found == pytest.approx(CrossEncoder(str(each)).predict(pairs), abs=1e-4)


def test_a_published_multilabel_model_gives_sigmoids(project, tmp_path):
    folder = tiny.save(tmp_path / "model", labels=TOPICS, problem_type="multi_label_classification")
    project.write("data.csv", "text\nwin cash\n")
    project.configure(
        task="multilabel", model=folder, sources={"data": "data.csv"}, score={"from": "data"}
    ).score()
    theirs = transformers.pipeline("text-classification", str(folder), top_k=None)(["win cash"])[0]
    ((labels, probabilities),) = project.rows("select prediction, probabilities from predictions")
    assert dict(probabilities) == pytest.approx({e["label"]: e["score"] for e in theirs}, abs=1e-4)
    assert labels == [each["label"] for each in theirs if each["score"] >= 0.5]


def test_class_weights_raise_the_recall_of_a_rare_class(encoder):
    rng = random.Random(0)
    texts = [
        (text, topic == "spam" and rng.random() < 0.3) for text, topic in tiny.labelled_rows(900)
    ]
    rows = [(text, "rare" if rare else "usual") for text, rare in texts]

    def recall(**settings):
        learner = core.learner(
            encoder,
            "classify",
            ["rare", "usual"],
            rows[:600],
            rows[600:],
            train={"method": "probe", **settings},
        )
        learner.start(found.append)
        return found[-1].details()["class_metrics"]["recall"][0].as_py()

    found = []
    assert recall() < 0.2 and recall(class_weights="balanced") > 0.6
    assert recall(class_weights={"rare": 30}) > 0.6
    with pytest.raises(UserError, match="Did you mean 'rare'"):
        recall(class_weights={"rar": 2})


def test_regression_on_pairs_starts_in_the_labels_units(encoder, tmp_path):
    rows = [
        ((text, "the"), str(1000 + 100 * (label == "spam")))
        for text, label in tiny.labelled_rows(400)
    ]
    learner = core.learner(
        encoder,
        "regress",
        [],
        rows[:300],
        rows[300:],
        text=["a", "b"],
        train={"learning_rate": 3e-3},
    )
    core.trainer(learner).fit(Checkpoint(tmp_path / "checkpoint.pt"))
    assert learner.evaluate().metrics["rmse"] < 15


@pytest.mark.slow
def test_a_probe_encodes_each_text_once(project, encoder):
    rows = tiny.labelled_rows(220)
    project.write_csv("in/1.csv", "text,label", rows[:200])
    pipeline = project.configure(
        model=encoder,
        pooling="cls",
        sources={"data": "in"},
        train={"from": "data", "method": "probe"},
    )
    pipeline.train()
    assert project.computed("train") == 180
    project.write_csv("in/2.csv", "text,label", rows[200:])
    assert "train" in stages(pipeline.train())
    assert project.computed("train") == 18
    logits = SentenceTransformer(str(pipeline.status().model_folder)).encode("win cash")
    found = dict(pipeline.predict("win cash")["probabilities"][0].as_py())
    assert list(found.values()) == pytest.approx(torch.tensor(logits).softmax(0).tolist(), abs=1e-4)


@pytest.mark.parametrize("task", ["classify", "tag"])
def test_windows_cover_every_token_once(encoder, task):
    words = core.tokenizer(
        encoder, task, 12, **({"long_text": "windows"} if task == "classify" else {})
    )
    rng = random.Random(0)
    batch = words.tokens([(" ".join(rng.choices(tiny.WORDS, k=count)),) for count in range(60)])
    windows = framing.split(batch, words.rules)
    assert windows.batch.ids[windows.kept].tolist() == batch.ids.tolist()
    for ids in np.split(windows.batch.ids, windows.batch.offsets[1:-1]):
        assert len(ids) <= 12 and (ids[0], ids[-1]) == (0, 2)


def test_head_and_tail(encoder):
    words = core.tokenizer(encoder, max_length=8, long_text="head_tail")
    rows = words.encode([("win cash " + "the " * 900 + "rain snow wind storm",), ("win",)])
    assert [words.decode(ids) for ids in rows["ids"].to_pylist()] == [
        "[CLS] win cash rain snow wind storm [SEP]",
        "[CLS] win [SEP]",
    ]
    assert rows["truncated"].to_pylist() == [True, False]


@pytest.mark.slow
def test_windows_find_what_a_cut_loses(project, encoder):
    rng = random.Random(0)
    rows = [
        (" ".join(rng.choices(tiny.FILLER, k=20)) + f" {t}", y) for t, y in tiny.labelled_rows(400)
    ]
    project.write_csv("data.csv", "text,label", rows)
    pipeline = project.configure(
        model=encoder,
        max_length=16,
        long_text="windows",
        sources={"data": "data.csv"},
        train={"from": "data", "epochs": 6, "learning_rate": 3e-3},
        score={"from": "data"},
    )
    pipeline.run()
    assert pipeline.status().metrics["test"]["accuracy"] > 0.9
    assert project.column("select distinct truncated from predictions") == [False]
    assert pipeline.predict("win " * 2000)["truncated"].to_pylist() == [True]


@pytest.mark.slow
def test_a_change_of_task_does_not_reuse_the_model(trained):
    with pytest.raises(UserError, match="No live model is for this `task`"):
        trained.configure(task="multilabel").score()
    trained.configure(train={"from": "labelled", "method": "probe"}).run()
    assert trained.value("select typeof(prediction) from predictions") == "VARCHAR[]"
    assert trained.value("select count(*) from prediction_history") == 1600
