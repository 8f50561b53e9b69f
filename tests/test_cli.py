import csv
import io
import json
import os
import pty
import subprocess

import pytest

HEAVY = "import sys; sys.modules.update(dict.fromkeys({}))"


def test_a_run_ends_with_a_summary_whose_query_works(trained, textmill):
    trained.write("inbox/2.csv", "text\nwin a prize\n")
    status, out, err = textmill("run", trained)
    assert status == 0 and "ingest: inbox: 1 new file" in err
    for expected in ("1 texts scored on onnx-int8", "accuracy", "801 rows", "catalog.duckdb"):
        assert expected in out
    assert "spam" in textmill("sql", trained, out.split('"')[-2])[1]


def test_plan_says_why_and_changes_nothing(scored, textmill):
    assert "Nothing to do" in textmill("plan", scored)[1]
    scored.write("inbox/2.csv", "id,text\n99,win\n")
    files = {path: path.stat().st_mtime_ns for path in scored.warehouse.rglob("*")}
    assert [line.split(" (")[0] for line in textmill("plan", scored)[1].split("\n")[:2]] == [
        "ingest      inbox: 1 new file",
        "score       new and edited rows",
    ]
    assert "out of date ingest, score" in textmill("status", scored)[1]
    assert files == {path: path.stat().st_mtime_ns for path in scored.warehouse.rglob("*")}


def test_reading_a_pipeline_that_never_ran_makes_no_warehouse(project, textmill):
    project.write("a.csv", "text\nhi\n")
    project.configure(sources={"data": "a.csv"}, score={"from": "data"})
    assert [textmill(command, project)[0] for command in ("plan", "status")] == [0, 1]
    assert "no predictions yet" in textmill("sql", project, "from predictions")[2]
    assert "no live model" in textmill("predict", project, "hi")[2]
    assert not project.warehouse.exists()


def test_sql_prints_json(scored, textmill):
    query = "select id, probabilities, scored_at, 'nan'::float as odd, 1 as id from predictions"
    rows = json.loads(textmill("sql", scored, query, "--format", "json")[1])
    assert len(rows) == 40 and rows[0]["odd"] is None and rows[0]["id_1"] == 1
    assert sum(rows[0]["probabilities"].values()) == pytest.approx(1)
    assert json.loads(textmill("sql", scored, "from rejects", "--format", "json")[1]) == []


def test_texts_stay_text_in_spreadsheets_and_terminals(scored, textmill):
    query = (
        "select '=1+1' as a, -2.5 as b, 'x,\"y' || chr(13) as c, '[bold]' || chr(27) || '[2J' as d"
    )
    out = textmill("sql", scored, query, "--format", "csv")[1]
    assert list(csv.reader(io.StringIO(out, newline="")))[1][:3] == ["'=1+1", "-2.5", 'x,"y\r']
    assert "[bold]\\x1b[2J" in textmill("sql", scored, query)[1]
    windows_lines = textmill("sql", scored, "select e'one\\r\\ntwo' as text")[1]
    assert windows_lines.split()[-2:] == ["one", "two"]


def test_predict_prints_each_text(scored, textmill):
    rows = json.loads(
        textmill("predict", scored, "--format", "json", "--", "win cash", "-5 [x]")[1]
    )
    assert [(row["text"], row["status"]) for row in rows] == [("win cash", "ok"), ("-5 [x]", "ok")]


@pytest.mark.parametrize(
    "arguments",
    [("sql", "select nothing"), ("train",), ("predict",), ("sql", "from x", "--format", "xml")],
)
def test_a_mistake_exits_with_2(scored, textmill, arguments):
    status, out, err = textmill(arguments[0], scored, *arguments[1:])
    assert (status, out) == (2, "") and err


def test_a_mistake_inside_a_flow_has_no_traceback(project):
    project.write("a.csv", "body\nhi\n")
    project.configure(sources={"data": "a.csv"}, score={"from": "data"})
    result = project.command("run")
    assert result.returncode == 2 and "Traceback" not in result.stderr
    assert result.stderr.splitlines()[-1].startswith("error: `text` names the column 'text'")


@pytest.mark.parametrize("arguments", [("run",), ("plan",), ("status",), ("sql", "from models")])
def test_a_command_with_nothing_to_do_loads_nothing_heavy(trained, arguments):
    result = trained.command(*arguments, prelude=HEAVY.format(["prefect", "torch", "onnxruntime"]))
    assert result.returncode == 0, result.stderr


def test_a_night_needs_no_torch_and_no_prefect(trained):
    trained.write("inbox/2.csv", "text\nwin a prize\n")
    result = trained.command("score", prelude=HEAVY.format(["prefect", "torch", "transformers"]))
    assert "1 texts scored on onnx-int8" in result.stdout, result.stderr


def test_on_a_terminal_there_are_bars_and_a_prompt(scored):
    scored.write("inbox/2.csv", "id,text\n99,win\n")
    terminal, device = pty.openpty()
    subprocess.run(
        scored.command_line("score"), stderr=device, env=os.environ | {"TERM": "xterm"}, check=True
    )
    assert b"rows/s" in os.read(terminal, 1 << 16)
    os.write(terminal, b"select nothing;\nselect count(*) + 1000\nfrom predictions;\n\x04")
    answered = scored.command("sql", stdin=device)
    assert "1041" in answered.stdout and "nothing" in answered.stderr
    os.close(terminal)
    os.close(device)
