import json
import signal
import subprocess
import sys
import time

import duckdb
import pytest
import tiny
from filelock import FileLock
from project import stages

from textmill import UserError
from textmill.errors import TextmillError
from textmill.files import replacing
from textmill.tasks.score import stage as score_stage
from textmill.warehouse import store

NEW = [(100 + index, text) for index, (text, _) in enumerate(tiny.labelled_rows(30, seed=1))]
TABLE = "select id, text, prediction, confidence from predictions order by id"


def stock_client(project, query):
    with duckdb.connect() as connection:
        connection.execute(f"attach '{project.warehouse}/catalog.duckdb' as w (read_only); use w.p")
        return connection.sql(query).fetchall()


def test_a_stock_client_reads_every_view(trained):
    views = stock_client(trained, "select view_name from duckdb_views() where schema_name = 'p'")
    counts = {
        name: stock_client(trained, f"select count(*) from {name}")[0][0] for (name,) in views
    }
    empty = {name for name, rows in counts.items() if rows == 0}
    assert empty == {
        *("disagreements", "live_metrics", "rejects", "review_queue"),
        *("learning_curve", "trials"),
    }
    assert {"labelled", "predictions", "prediction_history", "models", "metrics", "runs"} < set(
        counts
    )
    assert stock_client(trained, "select count(*) from duckdb_tables()") == [(0,)]


def test_the_oldest_client_reads_typed_and_keyed_views(scored, tmp_path):
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--only-binary", ":all:"]
    if subprocess.run([*install, "--target", tmp_path / "old", "duckdb==1.0.0"]).returncode:
        pytest.skip("DuckDB 1.0.0 cannot be installed for this Python")
    scored.write("inbox/2.csv", 'id,text,day,stars\n99,win,31/12/2026,"4,5"\n')
    scored.configure(sources={"inbox": {"path": "inbox/*.csv", "key": "id"}}).score()
    rows = "select day, stars from p.inbox join p.predictions using (id, day, stars), p.models"
    rows += " where not exists (from p.disagreements) and not exists (from p.review_queue)"
    script = (
        "import duckdb, sys; client = duckdb.connect(sys.argv[1], read_only=True);"
        "print(duckdb.__version__, client.sql(sys.argv[2]).fetchall())"
    )
    line = [sys.executable, "-c", script, scored.warehouse / "catalog.duckdb", rows]
    found = subprocess.check_output(line, cwd=tmp_path / "old", text=True)
    assert found.strip() == "1.0.0 [(datetime.date(2026, 12, 31), 4.5)]"


def test_any_command_repairs_the_catalog_after_a_move(scored, tmp_path):
    scored.pipeline.status()
    moved = scored.copy_to(tmp_path / "moved")
    scored.warehouse.rename(tmp_path / "gone")
    assert moved.pipeline.plan() == []
    assert stock_client(moved, "select count(*) from predictions") == [(40,)]


def test_a_notebook_that_holds_the_catalog_blocks_nothing(scored):
    scored.pipeline.status()
    catalog = scored.warehouse / "catalog.duckdb"
    catalog.chmod(0o644)
    script = (
        f"import duckdb; c = duckdb.connect({str(catalog)!r});"
        "c.execute('create table mine (a int)');"
        "print(flush=True); input(); print(c.sql('select count(*) from p.predictions').fetchall())"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as notebook:
        notebook.stdout.readline()
        scored.write("inbox/1.csv", (scored.folder / "inbox/1.csv").read_text() + "99,win\n")
        scored.pipeline.score()
        assert stock_client(scored, "select count(*) from predictions") == [(41,)]
        assert notebook.communicate("\n")[0].strip() == "[(40,)]"


# Every commit is a series of renames, so being just after one is being just before the next.
KILL = """
import os, pathlib
renames, rename = 0, pathlib.Path.replace
def replace(self, target):
    global renames
    renames += 1
    rename(self, target)
    if renames == {nth}:
        os.kill(os.getpid(), 9)
pathlib.Path.replace = replace
"""


@pytest.mark.slow
def test_a_kill_at_any_commit_loses_and_doubles_nothing(scored, tmp_path):
    scored.write_csv("inbox/2.csv", "id,text", NEW)
    unbroken = scored.copy_to(tmp_path / "unbroken")
    unbroken.pipeline.score()
    for nth in range(1, 100):
        project = scored.copy_to(tmp_path / str(nth))
        project.pipeline.status()
        killed = project.command("score", prelude=KILL.format(nth=nth))
        if killed.returncode == 0:
            break
        assert killed.returncode == -signal.SIGKILL
        assert stock_client(project, "select count(*) from predictions") in ([(40,)], [(70,)])
        project.pipeline.score()
        assert stock_client(project, TABLE) == unbroken.rows(TABLE)
        assert project.value("select count(*) from prediction_history") == 70
    assert 10 < nth < 99


def test_a_full_disk_is_one_message_and_costs_nothing(scored):
    scored.write_csv("inbox/2.csv", "id,text", NEW)
    scored.pipeline.ingest()
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))"
    failed = scored.command("score", prelude=f"import sys; sys.dont_write_bytecode = True; {limit}")
    assert failed.returncode == 1
    assert "File too large" in failed.stderr and "Traceback" not in failed.stderr
    assert len(scored.rows(TABLE)) == 40
    scored.pipeline.score()
    assert len(scored.rows(TABLE)) == 70


def test_runs_at_once_score_the_backlog_once(scored):
    scored.write_csv("inbox/2.csv", "id,text", NEW)
    runs = [subprocess.Popen(scored.command_line("score")) for _ in range(3)]
    assert [run.wait(120) for run in runs] == [0, 0, 0]
    assert scored.value("select sum(rows_computed) from runs where stage = 'score'") == 70
    assert scored.rows("select count(*), count(distinct id) from predictions") == [(70, 70)]


def test_a_training_does_not_delay_the_night(trained):
    trained.write_csv("labelled/2.csv", "text,label", tiny.labelled_rows(8, seed=2))
    trained.write_csv("inbox/2.csv", "id,text", NEW)
    with FileLock(trained.stored / "locks/train.lock"):
        assert stages(trained.pipeline.score()) == ["ingest", "score", "monitor"]


def test_a_long_rescore_shows_the_old_table_with_new_rows_until_it_is_whole(scored, monkeypatch):
    monkeypatch.setattr(score_stage, "_LONG_RESCORE_ROWS", 5)
    by_version = "select model_version, count(*) from predictions group by 1"
    scored.configure(max_length=6)
    scored.write_csv("inbox/2.csv", "id,text", NEW[:10])
    compute, seen = score_stage.compute, []

    def a_night_passes(context, workspace, scorer, version, pending):
        compute(context, workspace, scorer, version, pending)
        if version.version == 2 and not seen:
            seen.append(stock_client(scored, by_version))
            scored.write_csv("inbox/3.csv", "id,text", NEW[10:])
            assert scored.command("score").returncode == 0
            seen.append(stock_client(scored, by_version))

    monkeypatch.setattr(score_stage, "compute", a_night_passes)
    scored.pipeline.score()
    assert seen == [[(1, 50)], [(1, 70)]]
    assert scored.rows(by_version) == [(2, 70)]


def test_an_interrupted_run_keeps_its_committed_chunks(scored, monkeypatch):
    from textmill.tasks.score import outputs

    monkeypatch.setattr("textmill.models.objectives.objective.Objective.rows_at_once", 10)
    monkeypatch.setattr(outputs, "_MOST_PART_BYTES", 0)
    compute = outputs.Computer.compute

    def two_chunks(*arguments):
        chunks = compute(*arguments)
        yield from (next(chunks), next(chunks))
        raise KeyboardInterrupt

    scored.write_csv("inbox/2.csv", "id,text", NEW)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(outputs.Computer, "compute", two_chunks)
        scored.pipeline.score()
    assert len(scored.rows(TABLE)) == 40
    scored.pipeline.score()
    assert (scored.computed(), len(scored.rows(TABLE))) == (10, 70)


def test_superseded_parts_go_after_the_grace_period(project, monkeypatch):
    project.ingest("a.csv", "text\na\nb\n")
    first = set(project.stored.glob("parts/*"))
    project.ingest("a.csv", "text\na\nb\nc\n")
    assert first < set(project.stored.glob("parts/*"))
    tomorrow = time.time() + store.GRACE_SECONDS + 1
    monkeypatch.setattr(store.time, "time", lambda: tomorrow)
    assert len(project.ingest("a.csv", "text\na\nb\nc\nd\n")) == 4
    assert first.isdisjoint(project.stored.glob("parts/*"))


def test_pipelines_share_a_warehouse(project):
    project.ingest("a.csv", "text\nfirst\n")
    project.configure(name="other-one")
    project.ingest("b.csv", "text\nsecond\n")
    both = 'select text from p.data union all select text from "other-one".data'
    assert stock_client(project, both) == project.rows(both) == [("first",), ("second",)]


def test_a_newer_format_is_refused(scored):
    path = scored.stored / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    with pytest.raises(UserError, match="newer textmill"):
        scored.pipeline.score()


@pytest.mark.parametrize(
    "content", [b"", b"{}", b"[]", b"null", b'{"name": "\xe9"}', b'{"format_version": "2"}']
)
def test_a_damaged_manifest_is_named(project, content):
    project.write("warehouse/pipelines/p/manifest.json", content)
    with pytest.raises(TextmillError, match=r"manifest.json is damaged"):
        store.Store(project.warehouse, "p").read()


def test_a_commit_spares_a_report_that_is_being_written(project):
    ours = store.Store(project.warehouse, "p")
    with replacing(ours.report) as draft:
        draft.write_text("new")
        with ours.commit():
            pass
    assert ours.report.read_text() == "new"
    draft.write_text("left by a kill")
    with ours.commit(grace=0):
        pass
    assert not draft.exists()
