import json
import random
from collections import Counter

import core
import numpy as np
import pyarrow as pa
import pytest
import tiny
from project import stages
from scipy import stats

from textmill import UserError
from textmill.models.fidelity import chance_of_loss

TABLE = "from predictions order by _file, _row"
BY_VERSION = "select model_version, count(*) from predictions group by 1 order by 1"
WEAKER = {"from": "labelled", "method": "probe"}


def test_a_worse_model_is_kept_out_until_a_person_decides(trained, receiver, textmill):
    table, exact = trained.rows(TABLE), {"fidelity": "exact"}
    pipeline = trained.configure(train=WEAKER, max_length=4, export=exact, notify=receiver.url)
    assert stages(pipeline.run()) == ["features", "train", "export", "promote"]
    first, second = json.loads(textmill("models", trained, "--format", "json")[1])
    assert (first["live"], second["live"], second["verdict"]) == (True, False, "refused")
    assert (
        "significantly worse than version 1" in second["reason"] and "120 rows" in second["reason"]
    )
    assert [each["kind"] for each in receiver.received] == ["promotion"]
    assert pipeline.run() == [] and trained.rows(TABLE) == table
    settings, libraries = trained.rows("select settings, libraries from models where version = 2")[
        0
    ]
    assert json.loads(settings)["train"]["method"] == "probe" and "torch" in json.loads(libraries)

    compare = ("--version", "2", "--against", "1", "--from", "inbox", "--format", "json")
    differing = json.loads(textmill("evaluate", trained, *compare)[1])
    assert stages(pipeline.promote(2)) == ["score"]
    assert trained.rows(BY_VERSION) == [(2, 800)]
    in_view = trained.rows("select text, prediction, other_prediction from disagreements")
    assert len(in_view) > 50 and len({tuple(row.values()) for row in differing} ^ set(in_view)) <= 8
    changes = Counter((1, 2, was, now) for _, now, was in in_view)
    assert {row[:4]: row[4] for row in trained.rows("from version_changes()")} == changes
    figures = pipeline.evaluate(2, rows="select text, truth as label from inbox").to_pylist()
    figures = {each["metric"]: each["value"] for each in figures}
    right = trained.value("select avg((prediction = truth)::int) from predictions")
    assert (figures["accuracy"], figures["rows_trained_on"]) == (pytest.approx(right), 0)

    assert textmill("rollback", trained)[0] == 0
    assert trained.rows(TABLE) == table and trained.computed() == 0
    assert pipeline.run() == []
    assert trained.column("select verdict from models") == ["promoted", "rolled back"]
    with pytest.raises(UserError, match="no earlier live version"):
        pipeline.rollback()
    with pytest.raises(UserError, match=r"no version 7. The versions are \[1, 2\]"):
        pipeline.promote(7)


def test_a_first_model_that_misses_a_threshold_is_not_used(trained, project):
    project.write_csv("data.csv", "text,label", tiny.labelled_rows(200))
    limits = {
        "at_least": {"accuracy": 1.01, "macro_f1": 0},
        "at_most": {"loss": 0},
        "per_class": {"*": {"recall": 1.01}, "ham": {"recall": 0}},
    }
    pipeline = project.configure(
        model=trained.pipeline.status().model_folder,
        sources={"data": "data.csv"},
        train={"from": "data", "method": "probe"},
        score={"from": "data"},
        promote=limits,
    )
    with pytest.raises(UserError, match="textmill promote") as refusal:
        pipeline.run()
    message = str(refusal.value)
    for expected in ("accuracy is", "above 0", "recall of 'spam'"):
        assert expected in message
    assert "macro_f1" not in message and "'ham'" not in message
    project.write_csv("data.csv", "text,label", tiny.labelled_rows(220))
    with pytest.raises(UserError, match="refused"):
        project.configure(retrain={"new_labels": 20}).score()
    assert project.training_is_due() == "20 new labels"
    pipeline.promote(1)
    assert project.rows(BY_VERSION) == [(1, 220)]


@pytest.mark.parametrize(
    ("limits", "meant"),
    [({"at_least": {"acuracy": 0.9}}, "accuracy"), ({"per_class": {"spa": {"f1": 0}}}, "spam")],
)
def test_a_wrong_name_is_found_before_training(trained, limits, meant):
    with pytest.raises(UserError, match=f"Did you mean '{meant}'"):
        trained.configure(train=WEAKER, promote=limits).run()
    assert (
        trained.value("select count(*) from runs where stage = 'train' and state = 'completed'")
        == 1
    )


def test_a_renamed_label_waits_and_rescore_new_leaves_old_rows(scored, tmp_path):
    old = scored.rows("select * exclude (_row) from predictions where id <> '0' order by id")
    renamed = tiny.save(tmp_path / "renamed", labels=["junk", "ham", "10", "2"])
    pipeline = scored.configure(
        model=renamed, score={"from": "inbox", "key": "id", "rescore": "new"}
    )
    pipeline.score()
    assert scored.rows(BY_VERSION) == [(1, 40)]
    assert "waits for a person" in pipeline.health().problems[0]
    assert "'spam'" in scored.value("select reason from models where version = 2")

    pipeline.promote(2)
    assert pipeline.health().healthy and scored.computed() == 0
    header, _, *rest = (scored.folder / "inbox/1.csv").read_text().splitlines()
    scored.write("inbox/1.csv", "\n".join([header, *rest, "99,win a prize"]))
    pipeline.score()
    assert scored.rows(BY_VERSION) == [(1, 39), (2, 1)] and scored.computed() == 1
    assert (
        scored.rows("select * exclude (_row) from predictions where id <> '99' order by id") == old
    )
    assert scored.value("select count(*) from prediction_history") == 41

    undone = scored.copy_to(tmp_path / "undone")
    checks = ["select count(*) = 1 from new_predictions"]
    undone.configure(
        score={"from": "inbox", "key": "id", "rescore": "new", "checks": checks}
    ).rollback()
    assert undone.rows(BY_VERSION) == [(1, 40)] and undone.computed() == 1
    scored.configure(score={"from": "inbox", "key": "id"}).score()
    assert scored.rows(BY_VERSION) == [(2, 40)] and scored.computed() == 39


def test_evaluate_counts_unknown_labels_as_errors_and_tells_of_trained_rows(trained):
    def figures(rows=None):
        found = trained.pipeline.evaluate(rows=rows).to_pylist()
        return {each["metric"]: each["value"] for each in found}

    assert figures()["accuracy"] == trained.pipeline.status().metrics["test"]["accuracy"]
    assert figures("labelled")["rows_trained_on"] == 480
    found = figures("select text, replace(truth, 'spam', 'new') as label from inbox")
    right = "select avg((prediction = truth and truth <> 'spam')::int) from predictions"
    assert found["accuracy"] == pytest.approx(trained.value(right))


def test_the_paired_test_agrees_with_scipy():
    rng = np.random.default_rng(0)
    for _ in range(20):
        before, after = (1.0 * (rng.random(200) < rate) for rate in (0.1, 0.25))
        lost, gained = int((after > before).sum()), int((after < before).sum())
        exact = stats.binomtest(lost, lost + gained, alternative="greater").pvalue
        assert chance_of_loss(before, after) == pytest.approx(exact)
        before, after = rng.random(50), rng.random(50)
        paired = stats.ttest_rel(after, before, alternative="greater").pvalue
        assert chance_of_loss(before, after) == pytest.approx(paired)
    assert chance_of_loss(before, before) == 1


@pytest.mark.parametrize(
    ("task", "classes", "labels"),
    [
        ("classify", ["a", "b", "c"], ["a", "b", "c", "unknown"]),
        ("classify", ["a", "b", "c"], ["a", "b", "c"]),
        ("multilabel", ["a", "b", "c"], ['["a"]', '["b", "unknown"]', "[]"]),
        ("regress", [], ["1", "-2.5", "7"]),
        ("tag", ["O", "B-x", "I-x"], [["B-x", "O"], ["B-x", "I-x"], ["O", "B-y"]]),
    ],
)
def test_stored_outputs_are_graded_as_the_model_is(encoder, task, classes, labels):
    rng, objective = random.Random(0), core.objective(encoder, task, classes)
    rows = [(" ".join(rng.choices(tiny.WORDS, k=2)), rng.choice(labels)) for _ in range(60)]
    if task == "tag":
        rows = [(text, json.dumps({"text": text, "label": tags})) for text, tags in rows]
    texts = [(text,) for text, _ in rows]
    batch = objective.tokenizer.tokens(texts)
    shape = (len(batch.ids) if task == "tag" else len(batch), len(classes) or 1)
    outputs = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    expected = objective.evaluate(lambda _: outputs, core.examples(objective.tokenizer, rows, task))
    columns = pa.table(objective.decode(outputs, batch, texts))
    found = objective.grade(columns, [label for _, label in rows])
    assert set(found) <= set(objective.metrics)
    assert found == pytest.approx(expected.metrics, abs=1e-5)
    assert len(objective.gist(columns.slice(3))["prediction"]) == 57
