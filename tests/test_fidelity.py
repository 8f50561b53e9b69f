import json

import numpy as np
import onnx
import pytest
import tiny
from project import stages
from safetensors.torch import load_file, save_file
from scipy import stats

from textmill.models import fidelity
from textmill.models.objectives.objective import Limits
from textmill.tally import Tally

ROWS = tiny.labelled_rows(2200)[1400:]
HIGH = Limits(0.01, 0.01)


def edit_initializers(path, suffix, change):
    model = onnx.load(path, load_external_data=False)
    for tensor in model.graph.initializer:
        if tensor.name.endswith(suffix):
            values = change(onnx.numpy_helper.to_array(tensor))
            tensor.CopyFrom(onnx.numpy_helper.from_array(values, tensor.name))
    onnx.save(model, path)


def test_int8_ships_and_keeps_the_contract(trained):
    ((engine, rows, same, difference),) = trained.rows(
        "select engine, checked_rows, same_answer, mean_difference from models"
    )
    assert engine == "onnx-int8" and rows >= 500 and same >= 0.99 and 0 < difference <= 0.01


def test_int8_weights_cannot_overflow_a_processor_without_vnni(trained):
    graph = onnx.load(trained.stored / "models/v1/model.int8.onnx", load_external_data=False).graph
    matrices = [
        onnx.numpy_helper.to_array(t) for t in graph.initializer if t.name.endswith(".weights")
    ]
    assert len(matrices) == 12
    for matrix in matrices:
        assert 255 * np.abs(matrix[0::2].astype(int) + matrix[1::2]).max() <= 32767


def test_fp32_ships_until_there_are_enough_rows_and_nothing_is_rescored(trained, project):
    project.write_csv("in/1.csv", "text,truth", ROWS[:300])
    folder = trained.pipeline.status().model_folder
    project.configure(model=folder, sources={"data": "in/*.csv"}, score={"from": "data"}).score()
    assert project.pipeline.plan() == []
    project.write_csv("in/2.csv", "text,truth", ROWS[300:310])
    night = project.command("score", prelude="import sys; sys.modules['torch'] = None")
    assert night.returncode == 0, night.stderr
    project.write_csv("in/3.csv", "text,truth", ROWS[310:])
    assert stages(project.pipeline.score()) == ["ingest", "export", "score"]
    assert project.rows(
        "select model_version, engine, count(*) from predictions group by all order by all"
    ) == [
        (1, "onnx-fp32", 310),
        (1, "onnx-int8", 490),
    ]


def test_a_model_that_int8_cannot_follow_ships_in_fp32(project, tmp_path):
    folder = tiny.save(tmp_path / "model", labels=["a", "b", "c", "d"])
    weights = load_file(folder / "model.safetensors")
    # Sharp attention makes the answers hang on the last bits of the activations.
    weights = {
        name: value * (40 if "query.weight" in name else 1) for name, value in weights.items()
    }
    weights["classifier.weight"] *= 10
    save_file(weights, folder / "model.safetensors")
    project.write_csv("data.csv", "text,truth", ROWS)
    runs = project.configure(
        model=folder, sources={"data": "data.csv"}, score={"from": "data"}
    ).score()
    assert "no int8 graph kept the contract" in runs[1].outcome.summary
    assert project.column("select distinct engine from predictions") == ["onnx-fp32"]


def test_a_graph_that_fails_its_probes_on_this_machine_is_not_used(trained, capsys):
    edit_initializers(
        trained.stored / "models/v1/model.int8.onnx", ".scale", lambda values: values * -30
    )
    trained.write_csv("inbox/2.csv", "text,truth", ROWS[:20])
    trained.pipeline.score()
    assert "onnx-int8 does not repeat its outputs" in capsys.readouterr().err
    assert trained.column(
        "select distinct engine from predictions where _file = 'inbox/2.csv'"
    ) == ["onnx-fp32"]


def test_a_miss_in_a_runs_check_is_redone_in_fp32_for_good(trained, monkeypatch):
    monkeypatch.setattr("textmill.models.scorer._INT8_PROBE_TOLERANCE", 1.0)
    edit_initializers(
        trained.stored / "models/v1/model.int8.onnx", ".scale", lambda values: values * -30
    )
    trained.write_csv("inbox/2.csv", "text,truth", ROWS[:100])
    assert "its outputs were redone" in trained.pipeline.score()[-1].outcome.summary
    tonight = "from predictions where _file = 'inbox/2.csv'"
    assert trained.column(f"select distinct engine {tonight}") == ["onnx-fp32"]
    assert trained.value(f"select avg((prediction = truth)::int) {tonight}") > 0.95
    assert trained.column("select engine from models") == ["onnx-fp32"]
    assert (
        json.loads((trained.stored / "manifest.json").read_text())["versions"][0]["unchecked"] == []
    )


def test_evidence_adds_up_and_old_good_runs_hide_nothing():
    good, poor = Tally(rows=1000, answers=1000, changed=5), Tally(rows=16, answers=16, changed=1)
    assert not fidelity.significant_miss([good, poor], HIGH)
    assert fidelity.significant_miss([good] * 50 + [poor] * 8, HIGH)


@pytest.mark.parametrize("changed", range(0, 14))
def test_a_miss_is_what_a_binomial_test_calls_one(changed):
    expected = stats.binomtest(changed, 300, 0.01, alternative="greater").pvalue < 0.001
    assert (
        bool(fidelity.significant_miss([Tally(rows=300, answers=300, changed=changed)], HIGH))
        == expected
    )


def test_an_answer_that_an_f1_counts_on_both_sides_is_one_piece_of_evidence():
    five_changed = [Tally(rows=100, answers=200, changed=10)]
    assert fidelity.significant_miss(five_changed, HIGH)
    assert not fidelity.significant_miss(five_changed, Limits(0.01, 0.01, sides=2))
