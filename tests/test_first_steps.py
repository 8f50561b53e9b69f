"""`init`, trials with a limit, and estimates."""

import json

import pytest
import tiny
import yaml
from project import stages

from textmill.cli.main import main

ROWS = tiny.labelled_rows(120)


def init(project, name):
    assert main(["init", str(project.folder / name), "-o", str(project.file)]) == 0
    return yaml.safe_load(project.file.read_text())


def test_init_writes_a_file_that_runs(project, encoder):
    rows = [(i, "web", f"{text} and the", label) for i, (text, label) in enumerate(ROWS)]
    project.write_csv("Tickets 2026.csv", "Ticket ID,channel,what: it's #1,team", rows)
    spec = init(project, "Tickets 2026.csv")
    assert (spec["text"], spec["label"]) == ("what: it's #1", "team")
    assert (spec["score"]["key"], spec["model"][-16:]) == ("Ticket ID", "all-MiniLM-L6-v2")
    project.configure(model=encoder).run()
    assert project.value("select count(*) from predictions") == 120
    assert main(["init", str(project.folder / "Tickets 2026.csv"), "-o", str(project.file)]) == 2


def test_init_shows_what_the_columns_hold(project, capsys):
    project.write_csv("a.csv", "text,a long name", [(f"a\x1b {i}", "yes") for i in range(9)])
    init(project, "a.csv")
    out = capsys.readouterr().out
    assert "a long name 1 distinct: yes\n" in out and "9 distinct: a\\x1b" in out


@pytest.mark.parametrize(
    ("text", "model"),
    [
        ("今天天气很好", "chinese"),
        ("今日はいい天気", "multilingual"),
        ("çok güzel", "multilingual"),
    ],
)
def test_init_finds_pairs_and_a_model_for_the_script(project, text, model):
    rows = [{"premise": f"{text}{i}", "hypothesis": text, "label": i % 3} for i in range(30)]
    project.write("a.json", json.dumps(rows))
    spec = init(project, "a.json")
    assert spec["text"] == ["premise", "hypothesis"] and model in spec["model"]


def test_init_handles_no_header_and_labels_as_folders(project):
    for index, (text, label) in enumerate(ROWS):
        project.write(f"docs/{label}/{index}.txt", text)
    assert init(project, "docs")["label"] == "folder"
    project.file.unlink()
    project.write("a.tsv", "".join(f"{label}\t{text}\n" for text, label in ROWS))
    spec = init(project, "a.tsv")
    assert (spec["text"], spec["label"]) == ("column1", "column0")


@pytest.mark.parametrize(
    ("task", "row"),
    [
        ("regress", lambda i: {"text": f"t {i}", "score": i / 7}),
        ("multilabel", lambda i: {"text": f"t {i}", "labels": ["a", "b"][: i % 3]}),
        ("tag", lambda i: {"text": f"t {i}", "tags": ["O", "B-n"]}),
        ("embed", lambda i: {"anchor": f"t {i}", "positive": f"u {i}"}),
    ],
)
def test_init_tells_the_task(project, task, row):
    project.write("a.json", json.dumps(list(map(row, range(40)))))
    spec = init(project, "a.json")
    assert spec["task"] == task and project.pipeline.plan()[2].stage == "train"


def test_init_finds_splits_and_passes_over_side_files(project):
    project.write_csv("in/train.csv", "text,label", ROWS[:90])
    project.write_csv("in/test.csv", "text,label", ROWS[90:])
    project.write("in/labels.json", '["a", "b"]')
    train = init(project, "in")["train"]
    project.pipeline.ingest()
    assert {key: len(project.rows(rows)) for key, rows in train.items()} == {"from": 90, "test": 30}


@pytest.mark.parametrize(
    ("content", "score"),
    [
        ("id,Text,note\n7,we win,a much longer remark\n", {"key": "id"}),
        ("id,body\n7,we win\n8,lunch\n", {"text": "body", "key": "id"}),
    ],
)
def test_init_adds_the_rows_to_score(project, content, score):
    data, inbox = project.folder / "data.csv", project.write("inbox/1.csv", content).parent
    project.write_csv("data.csv", "text,label", ROWS)
    assert main(["init", str(data), "--score", str(inbox), "-o", str(project.file)]) == 0
    assert yaml.safe_load(project.file.read_text())["score"] == {"from": "inbox", **score}
    project.file.write_text(project.file.read_text().replace("# schedule", "schedule"))
    assert project.pipeline.health().next_run.hour == 2


def test_a_trial_leaves_the_real_tables(trained):
    trained.write_csv("inbox/2.csv", "text,truth", ROWS)
    before = (trained.stored / "manifest.json").read_bytes()
    assert stages(trained.pipeline.score(limit=10)) == ["ingest", "score"]
    assert len(trained.pipeline.trial.sql("from predictions")) == 10
    assert "train" in stages(trained.pipeline.run(limit=40))
    assert trained.pipeline.trial.status().sources == {"labelled": 40, "inbox": 40}
    assert (trained.stored / "manifest.json").read_bytes() == before
    assert trained.value("select count(*) from predictions") == 800


def test_a_trial_limits_generated_rows_and_steps(project, encoder):
    rows = "select 'win ' || i as text, i % 2 as label from range(9999) t(i);"
    pipeline = project.configure(
        model=encoder, train={"from": rows, "steps": 10**6, "patience": 99}
    )
    assert pipeline.train(limit=20)[1].outcome.summary.startswith("10 steps on 16 rows")


def test_estimates_follow_the_size_of_the_data(project, encoder):
    def estimate(copies):
        project.write_csv("data.csv", "text,label", ROWS * copies)
        pipeline = project.configure(
            model=encoder, sources={"data": "data.csv"}, train={"from": "data", "epochs": 2}
        )
        return {step.stage: step for step in pipeline.plan()}

    small, large = estimate(1), estimate(100)
    assert large["ingest"].disk_bytes == pytest.approx(100 * small["ingest"].disk_bytes, rel=0.01)
    assert large["train"].seconds > 10 * small["train"].seconds > 0
