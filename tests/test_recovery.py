"""A fault in one place costs nothing in another, and its advice works."""

import json
import shutil
import sys
import time
import zipfile
from pathlib import Path

import pytest
import tiny
from project import Project, stages
from safetensors.numpy import load_file, save_file

from textmill import TextmillError, UserError
from textmill.spec.load import PipelineFile
from textmill.tasks.context import Context
from textmill.tasks.executor import execute

NEW_SETTINGS = {
    "train": {"train": {"from": "labelled", "epochs": 1}},
    "export": {"export": {"fidelity": "exact"}},
}


def run_until_terminated(project, stage, goal, monkeypatch):
    """As in a flow, where SIGTERM is an exception that is no `Exception`."""
    monkeypatch.setattr(f"textmill.tasks.{stage}.stage.run", sys.exit)
    with pytest.raises(SystemExit):
        execute(Context(PipelineFile.read(project.file)), goal)


@pytest.mark.parametrize(("stage", "goal"), [("train", "run"), ("export", "score")])
def test_a_stage_that_is_killed_each_time_does_not_starve_scoring(
    trained, monkeypatch, stage, goal
):
    trained.configure(**NEW_SETTINGS[stage])
    run_until_terminated(trained, stage, goal, monkeypatch)
    for night in (2, 3):
        trained.write(f"inbox/{night}.csv", f"text\nwin {night} prizes\n")
        run_until_terminated(trained, stage, goal, monkeypatch)
        assert trained.value("select count(*) from predictions") == 799 + night


def test_a_live_model_that_cannot_score_first_does_not_hold_up_the_next(trained, monkeypatch):
    (trained.stored / "running" / f"train-{time.time_ns()}").mkdir(parents=True)
    shutil.rmtree(trained.pipeline.status().model_folder)
    trained.write("inbox/2.csv", "text\nwin a prize\n")
    run_until_terminated(trained, "train", "run", monkeypatch)
    last = trained.rows("select stage, state from runs order by started_at desc limit 2")
    assert last == [("train", "killed"), ("score", "failed")]


def test_a_failed_training_does_not_cost_the_night(trained):
    trained.write("inbox/2.csv", "text\nwin a prize\n")
    with pytest.raises(UserError, match="diverged"):
        trained.configure(train={"from": "labelled", "learning_rate": 1e30}).run()
    assert trained.value("select count(*) from predictions") == 801


def test_a_broken_training_query_does_not_cost_the_night(trained):
    trained.write("inbox/2.csv", "text\nwin a prize\n")
    assert stages(trained.configure(train={"from": "selec oops"}).score()) == ["ingest", "score"]


def test_a_new_export_does_not_hide_a_changed_tokenizer(trained):
    folder = trained.pipeline.status().model_folder
    definition = json.loads((folder / "tokenizer.json").read_text())
    definition["normalizer"]["lowercase"] = False
    (folder / "tokenizer.json").write_text(json.dumps(definition))
    with pytest.raises(TextmillError, match="no longer gives the token ids"):
        trained.configure(export={"fidelity": "exact"}).run()
    shutil.rmtree(folder)
    with pytest.raises(TextmillError, match="missing or damaged"):
        trained.pipeline.predict("win")
    assert stages(trained.pipeline.run()) == ["train", "export", "promote", "score"]
    assert trained.column("select distinct model_version from predictions") == [2]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("tokenizer.json", "{", "missing or damaged .its tokenizer"),
        ("preparation/recipe.json", "{", "missing or damaged .its tokenizer"),
        ("textmill.json", "[]", "missing or damaged .textmill.json"),
        ("textmill.json", '{"format_version": 99}', "newer textmill"),
        ("model.onnx.data", "", "Cannot load"),
    ],
)
def test_a_damaged_file_of_a_model_is_explained(trained, name, content, message):
    trained.write(trained.stored / "models/v1" / name, content)
    with pytest.raises(TextmillError, match=message):
        trained.pipeline.predict("win")


def test_a_new_export_does_not_hide_damaged_weights(trained):
    (head,) = trained.stored.glob("models/v1/*_Dense/model.safetensors")
    pipeline = trained.configure(export={"fidelity": "exact"})
    save_file({name: -each for name, each in load_file(head).items()}, head)
    with pytest.raises(TextmillError, match="weights no longer give the outputs"):
        pipeline.score()
    head.write_bytes(b"")
    with pytest.raises(TextmillError, match="missing or damaged"):
        pipeline.score()


def test_a_version_of_the_first_format_gains_int8_and_keeps_its_probe_outputs(tmp_path):
    with zipfile.ZipFile(Path(__file__).parent / "stored/format-1.zip") as archive:
        archive.extractall(tmp_path)
    project = Project(tmp_path)
    path = project.stored / "models/v2/textmill.json"
    info = json.loads(path.read_text())
    stored = info["probes"]["outputs"]
    # As if this graph had changed since its export.
    stored["onnx-portable"][0][0] += 5
    path.write_text(json.dumps(info))
    texts = [text for text, _ in tiny.labelled_rows(1400)[700:]]
    project.write_csv("inbox/2.csv", "id,text", enumerate(texts, 1000))
    assert stages(project.pipeline.score()) == ["ingest", "export", "score", "monitor"]
    outputs = json.loads(path.read_text())["probes"]["outputs"]
    assert outputs.pop("onnx-int8") and outputs == stored


def test_a_model_with_no_graph_scores_with_pytorch(project, tmp_path):
    shape = {**tiny.ARCHITECTURES["roberta"], "attention_window": 8}
    folder = tiny.save(tmp_path / "model", "longformer", ["a", "b"], **shape)
    texts = [text for text, _ in tiny.labelled_rows(9)]
    project.write_csv("data.csv", "text", zip(texts))
    project.configure(model=folder, sources={"data": "data.csv"}, score={"from": "data"}).score()
    found = project.column("select probabilities['a'] from predictions order by _row")
    expected = [each["a"] for each in tiny.reference_probabilities(folder, texts)]
    assert found == pytest.approx(expected, abs=1e-4)
    assert project.column("select engine from models") == ["torch"]


def test_history_outlives_a_change_of_a_columns_type(scored):
    scored.write("inbox/2.csv", "id,text,stars\n98,win,4\n")
    scored.pipeline.score()
    scored.write("inbox/3.csv", "id,text,stars\n99,rain,n/a\n")
    scored.pipeline.score()
    rows = scored.rows(
        "select id, stars from prediction_history where stars is not null order by 1"
    )
    assert rows == [("98", "4"), ("99", "n/a")]
    assert scored.value("select count(*) from prediction_history") == 42


@pytest.mark.parametrize("query", ["selec oops", "select text from labelled", "broken"])
def test_run_scores_whatever_is_wrong_with_training(trained, query):
    trained.write("inbox/2.csv", "text\nwin a prize\n")
    trained.write("broken.csv", b"text,label\n\xff,a\n")
    sources = {"broken": "broken.csv"} if query == "broken" else {}
    sources |= {"labelled": "labelled/*.csv", "inbox": "inbox/*.csv"}
    with pytest.raises(UserError):
        trained.configure(sources=sources, train={"from": query}).run()
    assert trained.value("select count(*) from predictions") == 801
    assert not trained.pipeline.health().healthy


def test_status_shows_the_engine_that_a_stricter_fidelity_leaves(trained):
    assert trained.pipeline.status().engine == "onnx-int8"
    pipeline = trained.configure(export={"fidelity": "exact"})
    assert pipeline.status().engine == pipeline.predict("win")["engine"][0].as_py() == "onnx-fp32"
