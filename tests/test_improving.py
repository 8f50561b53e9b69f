"""The search, the learning curve, trackers, and the model in SQL."""

import core
import duckdb
import pytest

from textmill import UserError
from textmill.models.team import Team
from textmill.spec.training import Search
from textmill.tasks.train import search
from textmill.tasks.train.training import train
from textmill.warehouse.queries import query


def test_the_search_ships_its_best_trial_and_is_not_repeated(studied, encoder):
    trials = studied.pipeline.sql("from trials order by trial").to_pylist()
    assert (
        len(trials) == 4
        and trials[0]["model"] == str(encoder)
        and len({each["model"] for each in trials}) == 2
    )
    (best,) = (each for each in trials if each["best"])
    assert studied.value("select base_model from models") == best["model"]
    assert studied.pipeline.status().metrics["validation"]["accuracy"] == pytest.approx(
        best["value"], abs=0.011
    )
    assert (
        studied.pipeline.plan() == []
        and len(list((studied.stored / "cache/features").iterdir())) == 1
    )


def test_a_search_prunes_survives_divergence_and_resumes(encoder, tmp_path, monkeypatch):
    job = core.tiny_learner(encoder, "tag", epochs=3, learning_rate=0.01).job
    rates = iter([0.02, 1e30, 1e-9, 0.01])

    def suggest(*_):
        if (rate := next(rates)) == 0.01:
            raise KeyboardInterrupt
        return {"model": "m", "learning_rate": rate}

    monkeypatch.setattr(search, "_suggest", suggest)
    with pytest.raises(KeyboardInterrupt):
        search.run_search({"m": job}, Search(trials=5), tmp_path / "a b")
    trained, _ = search.run_search({"m": job}, Search(trials=4), tmp_path / "a b")
    assert [each["state"] for each in trained.tables["trials"]] == [
        "completed",
        "completed",
        "diverged",
        "pruned",
    ]
    assert (tmp_path / "a b/model/config.json").exists()
    timed, _ = search.run_search({"m": job}, Search(time="0"), tmp_path / "timed")
    assert len(timed.tables["trials"]) == 1


def test_the_learning_curve_ends_at_the_model_itself(studied):
    points = studied.rows(
        "select rows, value from learning_curve where metric = 'accuracy' order by rows"
    )
    assert [rows for rows, _ in points] == [
        8,
        100,
        studied.value("select count_if(split = 'train') from label_issues"),
    ]
    assert points[0][1] < points[-1][1] == studied.value("select value from trials where best")


def tracked(encoder, folder, tracker):
    job = core.tiny_learner(encoder, "classify", epochs=2, track=tracker).job
    return [each["train_loss"] for each in train(job, folder, Team()).history[1:]]


@pytest.mark.slow
def test_mlflow_gets_the_curves(encoder, tmp_path, monkeypatch):
    from mlflow import MlflowClient

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    losses, client = tracked(encoder, tmp_path, "mlflow"), MlflowClient()
    (run,) = client.search_runs([client.get_experiment_by_name("p").experiment_id])
    assert [
        each.value for each in client.get_metric_history(run.info.run_id, "train_loss")
    ] == losses
    assert (run.info.status, run.data.params["batch_size"]) == ("FINISHED", "16")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "nonsense://")
    assert tracked(encoder, tmp_path, "mlflow") == losses


@pytest.mark.slow
def test_wandb_gets_the_curves(encoder, tmp_path, monkeypatch):
    for name in ("DIR", "CACHE_DIR", "CONFIG_DIR", "DATA_DIR"):
        monkeypatch.setenv(f"WANDB_{name}", str(tmp_path))
    monkeypatch.setenv("WANDB_MODE", "offline")
    losses = tracked(encoder, tmp_path, "wandb")
    (stored,) = (path.read_bytes() for path in tmp_path.glob("wandb/offline-run-*/*.wandb"))
    assert all(repr(loss)[:12].encode() in stored for loss in losses) and b"train_loss" in stored


def test_predict_in_sql_gives_the_published_answers(trained, textmill):
    same = "predict(text) = prediction and predict_all(text).confidence = confidence"
    assert trained.rows(f"select count_if({same}) from predictions, range(4)") == [(3200,)]
    assert trained.rows("select predict(null), predict_all(' ').status, 'predict(' as a") == [
        (None, "empty", "predict(")
    ]
    assert trained.value("select predict_all(['win', 'cash']) = predict_all('win cash')")
    assert "spam" in textmill("sql", trained, "select 'é', PREDICT ('win a prize')")[1]
    with pytest.raises(UserError, match="predict"):
        trained.pipeline.sql("select predict('a', 'b')")


def test_the_ready_queries(scored):
    assert scored.value("select sum(rows) from labels_per_day()") == 40
    dated = "select *, date '2026-01-01' + id::int % 2 as day from inbox"
    scored.configure(score={"from": dated}).score()
    assert scored.rows(
        "select day::text, sum(rows) from labels_per_day('day') group by 1 order by 1"
    ) == [("2026-01-01", 20), ("2026-01-02", 20)]
    row = scored.pipeline.sql("from least_sure(3)").to_pylist()[0]
    probabilities = dict(scored.value("select probabilities from predictions order by confidence"))
    assert [row["prediction"], row["runner_up"]] == sorted(probabilities, key=probabilities.get)[
        :-3:-1
    ]
    assert scored.rows("from version_changes()") == []


def test_labels_per_day_counts_each_label_of_a_list():
    with duckdb.connect() as database:
        database.execute(
            "create table predictions as select *, 'ok' as status, now() as scored_at "
            "from (values (['a', 'b']), (['b']), (['b', 'c, d']), ([])) _(prediction)"
        )
        database.execute(query("ready/labels_per_day"))
        found = database.sql("select label, rows, share from labels_per_day()").fetchall()
    assert found == [("b", 3, 0.75), ("a", 1, 0.25), ("c, d", 1, 0.25)]
