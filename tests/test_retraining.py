import json
from datetime import UTC, datetime, timedelta

import pytest
import tiny
from project import stages

from textmill import UserError


def trained_days_ago(project, days, **fields):
    path, then = project.stored / "manifest.json", datetime.now(UTC) - timedelta(days=days)
    manifest = json.loads(path.read_text())
    manifest["retraining_settled"] = then.isoformat()
    manifest["weights"] |= {"finished_at": then.isoformat(), **fields}
    path.write_text(json.dumps(manifest))


def add_wrong_labels(project, count):
    rows = tiny.labelled_rows(1400)[600 : 600 + count]
    project.write_csv("labelled/2.csv", "text,label", [(text, "ham") for text, _ in rows])
    project.pipeline.score()


@pytest.mark.parametrize(
    ("rules", "days", "reason"),
    [
        (None, 0, "the training data changed"),
        ({}, 9, None),
        ({"new_labels": 40}, 0, "40 new labels"),
        ({"new_labels": 41}, 9, None),
        ({"new_labels": 40, "cooldown": "2 days"}, 1, None),
        ({"new_labels": 40, "cooldown": "36h"}, 2, "40 new labels"),
        ({"schedule": "0 3 * * *"}, 2, "retrain.schedule is due"),
        ({"schedule": "0 3 29 2 *"}, 0, None),
        ({"drift": True}, 9, None),
        (
            {"metric_below": 0.9},
            2,
            "live accuracy is 0.2500, below 0.9, and there are 40 new labels",
        ),
        ({"metric_below": 0.9}, 0, None),
        ({"metric_below": {"accuracy": 0.2}}, 2, None),
    ],
)
def test_the_rules(trained, rules, days, reason):
    trained.configure(retrain=rules)
    trained_days_ago(trained, days, reason="an earlier rule")
    assert trained.training_is_due() is None
    add_wrong_labels(trained, 40)
    assert trained.training_is_due() == reason


def test_a_handful_of_wrong_answers_retrains_nothing(trained):
    trained.configure(retrain={"metric_below": 0.9})
    add_wrong_labels(trained, 8)
    assert trained.training_is_due() is None


@pytest.mark.slow
def test_with_no_server_run_applies_the_same_rules(trained):
    pipeline = trained.configure(retrain={"metric_below": 0.9}, export={"fidelity": "high"})
    rows = tiny.labelled_rows(1400)[600:]
    renamed = [(text, "junk") for text, label in rows if label == "spam"]
    trained.write_csv("labelled/2.csv", "text,label", renamed[:40])
    assert stages(pipeline.run())[:4] == ["ingest", "features", "monitor", "train"]
    assert "live accuracy is 0.0000" in trained.value(
        "select trained_because from models where version = 2"
    )
    assert pipeline.run() == []


def test_a_request_or_a_tick_on_unchanged_data_is_used_up(trained):
    pipeline = trained.configure(retrain={"schedule": "0 3 1 1 *"})
    trained_days_ago(trained, 400)
    assert pipeline.retrain() == []
    add_wrong_labels(trained, 3)
    assert trained.training_is_due() is None


def test_changed_settings_retrain_whatever_the_rules(trained):
    trained.configure(retrain={"cooldown": "9w"}, train={"from": "labelled", "epochs": 1})
    assert trained.training_is_due() == "the training settings changed"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"retrain": {"cooldown": 5}}, "not a length of time"),
        ({"retrain": {"cooldown": "1 month"}}, "not a length of time"),
        ({"retrain": {"schedule": "0 0 31 2 *"}}, "not a cron schedule"),
        ({"retrain": {"drift": True}, "score": None}, "need a `score` section"),
        ({"promote": {"at_least": 0.9}, "train": None}, "needs a `train` section"),
        ({"notify": "example.org/hook"}, "has to start with"),
        ({"task": "embed", "score": {"from": "inbox", "rescore": "new"}}, "cannot be compared"),
    ],
)
def test_wrong_rules_are_named(project, keys, message):
    with pytest.raises(UserError, match=message):
        project.configure(**{"train": {"from": "data"}, "score": {"from": "data"}} | keys)
