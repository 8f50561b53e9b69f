import numpy as np
import pytest
import tiny
import torch
from project import stages
from sentence_transformers import SentenceTransformer

from textmill import UserError

MORE = tiny.labelled_rows(1440)[1400:]


def test_label_names_stay_right_from_training_to_sql(trained):
    assert trained.value("select avg((prediction = truth)::int) from predictions") > 0.97
    assert set(trained.column("select prediction from predictions")) == set(tiny.TOPICS)


def test_the_reported_figures_are_those_of_the_graph_that_ships(trained):
    texts = trained.rows(
        "select text, label from labelled join splits on text_key = md5(text)::uuid "
        "where split = 'test'"
    )
    found = trained.pipeline.predict([text for text, _ in texts])["probabilities"].to_pylist()
    loss = -np.mean(
        [np.log(dict(each)[label]) for each, (_, label) in zip(found, texts, strict=True)]
    )
    figures = trained.pipeline.status().metrics["test"]
    assert (figures["rows"], figures["loss"]) == (60, pytest.approx(loss, abs=1e-6))
    assert trained.value("select sum(count) from confusion where split = 'test'") == 60
    assert trained.column("select support from class_metrics where split = 'test'") == [15] * 4
    assert trained.column("select epoch from training_log where metric = 'loss'") == [0, 1, 2, 3]


def test_the_model_folder_is_ordinary_and_holds_no_training_text(trained):
    folder, texts = (
        trained.pipeline.status().model_folder,
        trained.column("select text from labelled"),
    )
    assert not any(
        text.encode() in path.read_bytes() for path in folder.rglob("*.*") for text in texts[:50]
    )
    assert stages(trained.configure(export={"fidelity": "exact"}).run()) == [
        "export",
        "promote",
        "score",
    ]
    rows = trained.rows("select text, map_values(probabilities) from predictions limit 20")
    logits = SentenceTransformer(str(folder)).encode([text for text, _ in rows])
    assert np.allclose(torch.tensor(logits).softmax(1), [values for _, values in rows], atol=1e-4)


def test_a_trained_folder_is_a_model_for_another_pipeline(trained, project):
    project.write_csv("data.csv", "text,truth", MORE)
    folder = trained.pipeline.status().model_folder
    project.configure(model=folder, sources={"data": "data.csv"}, score={"from": "data"}).score()
    assert project.value("select avg((prediction = truth)::int) from predictions") > 0.9


@pytest.mark.slow
def test_only_what_changes_the_model_retrains(trained):
    assert trained.configure(score={"from": "inbox", "schedule": "0 3 * * *"}).plan() == []
    reworded = {"from": "from labelled order by text", "epochs": 3, "device": "cpu"}
    assert stages(trained.configure(train=reworded).run()) == ["features", "monitor"]
    assert trained.computed("features") == 0
    pipeline = trained.configure(train=reworded | {"method": "probe"})
    assert [step.stage for step in pipeline.plan()] == ["train", "export", "promote", "score"]
    assert stages(pipeline.score()) == []
    assert stages(pipeline.train()) == ["train", "export", "promote"]
    assert trained.column("select distinct model_version from predictions") == [1]


@pytest.mark.slow
def test_new_data_retrains_unless_a_retrain_section_decides(trained):
    trained.write_csv("labelled/2.csv", "text,label", MORE[:20])
    pipeline = trained.configure(retrain={"new_labels": 30})
    assert stages(pipeline.run()) == ["ingest", "features", "monitor"]
    assert trained.pipeline.plan() == []
    assert trained.configure(retrain=None).plan()[0].reason == "the training data changed"
    trained.write_csv("labelled/3.csv", "text,label", MORE[20:])
    assert "train" in stages(trained.configure(retrain={"new_labels": 30}).run())
    assert trained.computed("features") == 20
    assert trained.column("select distinct model_version from predictions") == [2]


def test_a_diverged_training_publishes_nothing(trained):
    with pytest.raises(UserError, match="diverged"):
        trained.configure(train={"from": "labelled", "learning_rate": 1e30}).run()
    assert trained.rows("select version, live from models") == [(1, True)]


def test_a_handful_of_rows_trains_from_a_checkpoint_with_other_labels(project, classifier):
    project.write_csv(
        "data.csv", "text,label", [("win cash", "ham"), ("rain snow", "spam"), ("goal", "2")]
    )
    pipeline = project.configure(
        model=classifier, sources={"data": "data.csv"}, train={"from": "data"}
    )
    pipeline.run()
    assert pipeline.predict(["win cash", "rain snow", "goal"])["prediction"].to_pylist() == [
        "ham",
        "spam",
        "2",
    ]


@pytest.mark.slow
def test_pairs_learn_which_text_is_which(project, encoder):
    rows = tiny.labelled_rows(600)
    pairs = [(text, rows[(7 * i * i + 3) % 600][0], label) for i, (text, label) in enumerate(rows)]
    project.write_csv("data.csv", "a,b,label", pairs)
    project.configure(
        model=encoder,
        text=["a", "b"],
        sources={"data": "data.csv"},
        train={"from": "data", "epochs": 12, "patience": 12, "learning_rate": 3e-3},
        score={"from": "select a, b from data union all select 'win', null"},
    ).run()
    assert project.pipeline.status().metrics["test"]["accuracy"] > 0.9
    assert project.column("select status from predictions where b is null") == ["empty"]
    project.try_upkeep("_row = 1")


@pytest.mark.slow
def test_the_export_has_the_best_epoch_when_that_is_not_the_last(project, encoder):
    rows = tiny.labelled_rows(260)
    noisy = [
        (text, rows[i * i % 7][1] if i < 100 else label) for i, (text, label) in enumerate(rows)
    ]
    project.write_csv("data.csv", "text,label", noisy)
    splits = {"from": "from data where _row <= 160", "validation": "from data where _row > 160"}
    train = {**splits, "epochs": 30, "learning_rate": 3e-3, "calibrate": False}
    project.configure(model=encoder, pooling="cls", sources={"data": "data.csv"}, train=train).run()
    errors = project.column("select value from training_log where metric = 'brier' order by step")
    shipped = project.pipeline.status().metrics["validation"]["brier"]
    assert shipped == pytest.approx(min(errors), abs=0.005) and shipped < errors[-1] - 0.01


def test_score_never_trains(project, encoder):
    project.write_csv("data.csv", "text,label", MORE)
    sections = {
        "sources": {"data": "data.csv"},
        "train": {"from": "data"},
        "score": {"from": "data"},
    }
    with pytest.raises(UserError, match="no trained model yet"):
        project.configure(model=encoder, **sections).score()
