"""Checks before publishing, alerts, health, and many nights."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest
import tiny
from project import stages

from textmill import TextmillError, UserError
from textmill.errors import PassingError

COUNT = "select count(*) from predictions"


def night(project, number, rows=3):
    texts = tiny.labelled_rows(rows, seed=number)
    project.write_csv(
        f"inbox/n{number:03}.csv",
        "id,text",
        [(f"{number}-{i}", t) for i, (t, _) in enumerate(texts)],
    )


def with_checks(project, checks, rows="inbox"):
    return project.configure(score={"from": rows, "checks": checks})


def test_each_form_of_check_holds_and_fails(scored):
    holding = [
        "count(*) = 43",
        "confidence between 0 and 1",
        "select count(*) = 3 from new_predictions;",
        "(select count(*) from previous_predictions) = 40 -- yesterday",
        "from predictions anti join inbox using (id)",
    ]
    failing = {
        "total": "count(*) = 40",
        "each row": "id <> '1-1'",
        "boolean": "select count(*) = 0 from new_predictions",
        "no rows": "select id from new_predictions",
    }
    night(scored, 1)
    with pytest.raises(
        TextmillError, match=r"failed: `total`; `each row`; `boolean`; `no rows`[.]"
    ):
        with_checks(scored, dict(zip("abcde", holding, strict=True)) | failing).score()
    assert scored.value(COUNT) == scored.value("select count(*) from prediction_history") == 40
    health = scored.pipeline.health()
    assert (health.healthy, health.backlog_rows, health.last_error.stage) == (False, 3, "score")
    with_checks(scored, holding).score()
    assert (scored.value(COUNT), scored.computed()) == (43, 0)
    assert scored.pipeline.health().healthy


@pytest.mark.parametrize("check", ["count(*) > 0", "(select count(*) from predictions) > 0"])
def test_a_check_sees_an_empty_table(scored, check):
    with pytest.raises(TextmillError, match="checks failed"):
        with_checks(scored, check, "from inbox where false").score()


@pytest.mark.parametrize("check", ["confidense > 0", "drop view predictions", "text"])
def test_a_check_that_cannot_run_publishes_nothing(scored, check):
    night(scored, 1)
    with pytest.raises(UserError, match="cannot run"):
        with_checks(scored, check).score()
    assert scored.value(COUNT) == 40


def test_a_failure_reaches_the_webhook_even_after_an_outage(
    scored, receiver, textmill, monkeypatch
):
    monkeypatch.setenv("HOOK", receiver.url)
    scored.configure(notify="${HOOK}")
    broken = scored.write("inbox/2.csv", "id,text\n{{url}}<!here>,a\n{{url}}<!here>,b\n")
    receiver.status = 503
    status, _, err = textmill("score", scored)
    assert status == 2 and "HTTP status 503" in err and "secret-path" not in err
    receiver.status = 200
    broken.write_text("id,text\n{{url}}<!here>,a\n")
    assert textmill("score", scored)[0] == textmill("score", scored)[0] == 0
    (alert,) = receiver.received
    assert (alert["pipeline"], alert["kind"]) == ("p", "failure")
    assert "{{url}}<!here>" in alert["message"] and "<!here>" not in alert["text"]
    assert "secret-path" not in (scored.stored / "manifest.json").read_text()


def test_a_killed_run_shows_in_status_and_is_reported_by_the_next(scored, receiver, textmill):
    scored.configure(notify=receiver.url)
    night(scored, 1)
    kill = "import os, textmill.tasks.score.stage as s; s.publish = lambda *_: os.kill(0, 9)"
    assert (
        scored.command("score", prelude=kill, start_new_session=True).returncode == -signal.SIGKILL
    )
    status, out, _ = textmill("status", scored, "--format", "json")
    assert status == 1 and json.loads(out)["last_run"]["state"] == "killed"
    scored.pipeline.score()
    assert scored.rows("select stage from runs where state = 'killed'") == [("score",)]
    assert "was killed" in receiver.received[0]["message"]
    assert textmill("status", scored)[0] == 0


def test_status_as_json(scored, textmill):
    scored.configure(
        score={"from": "inbox", "key": "id", "schedule": "0 2 29 2 *", "timezone": "Asia/Tokyo"}
    )
    scored.pipeline.score()
    night(scored, 1)
    status, out, _ = textmill("status", scored, "--format", "json")
    found = json.loads(out)
    assert (status, found["healthy"], found["live_version"], found["backlog_files"]) == (
        0,
        True,
        1,
        1,
    )
    assert found["next_run"].endswith("02-28T17:00:00Z") and found["last_error"] is None


def test_a_source_with_no_new_data_is_unhealthy(scored):
    pipeline = scored.configure(sources={"inbox": {"path": "inbox/*.csv", "max_age": "36h"}})
    assert pipeline.health().healthy and pipeline.plan() == []
    os.utime(scored.folder / "inbox/1.csv", (time.time() - 40 * 3600,) * 2)
    assert "no new data for 40.0 hours" in pipeline.health().problems[0]
    night(scored, 1)
    assert pipeline.health().healthy


def test_a_schedule_that_nothing_runs_is_unhealthy(scored, monkeypatch):
    from textmill.tasks import health

    pipeline = scored.configure(score={"from": "inbox", "key": "id", "schedule": "* * * * *"})
    night(scored, 1)
    assert pipeline.health().healthy
    monkeypatch.setattr(health, "_TIME_TO_START", -health._TIME_TO_START)
    assert "did not take the files" in pipeline.health().problems[0]


def test_a_mistake_found_before_any_stage_is_the_last_error(scored):
    with pytest.raises(UserError):
        scored.configure(score={"from": "inbox", "key": "di"}).score()
    assert "'di'" in scored.pipeline.health().last_error.message
    assert not scored.pipeline.health().healthy


def test_a_locked_database_is_a_passing_fault(project):
    hold = "import duckdb; held = duckdb.connect('a.duckdb'); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": project.folder}
    with subprocess.Popen([sys.executable, "-c", hold], **pipes) as writer:
        writer.stdout.readline()
        with pytest.raises(PassingError):
            project.configure(sources={"data": "a.duckdb"}).ingest()
        writer.communicate(b"\n")


@pytest.mark.slow
def test_many_nights_stay_in_few_parts_with_the_same_rows(scored, tmp_path):
    at_once = scored.copy_to(tmp_path / "at-once")
    for number in range(1, 18):
        night(scored, number), night(at_once, number)
        assert stages(scored.pipeline.score()) == ["ingest", "score"]
    for each in (scored, at_once):
        header, _, *rest = (each.folder / "inbox/n002.csv").read_text().splitlines()
        each.write("inbox/n002.csv", "\n".join([header, "2-0,an edit", *rest]))
        each.pipeline.score()
    for rows in (
        "from inbox order by id",
        "select * exclude (scored_at) from predictions order by id",
    ):
        assert scored.rows(rows) == at_once.rows(rows)
    assert scored.value("select count(*) from prediction_history") == 40 + 17 * 3 + 1
    manifest = scored.pipeline.store.read()
    tables = manifest.sources["inbox"], manifest.published, manifest.history[0]
    assert max(len(manifest.versions[0].outputs), *(len(each.parts) for each in tables)) < 8


@pytest.mark.parametrize(
    "rows",
    [
        "select id, upper(text) as text, _row from inbox where length(text) > 30",
        "select unnest(string_split(text, ' ')[:2]) as text from inbox",
        "select min(text) as text, geomean(length(text))::int as size from inbox",
        "select text, count(*) over () as total from inbox",
        "select distinct text[:1] as text from inbox",
        "from inbox where length(text) > (select avg(length(text)) from inbox)",
    ],
)
def test_a_table_follows_its_query_whether_or_not_only_new_records_are_read(scored, rows):
    source = {"path": "inbox/*.csv", "key": "id", "mode": "mirror"}
    pipeline = scored.configure(sources={"inbox": source}, score={"from": rows})
    changes = [
        lambda: night(scored, 1, 9),
        lambda: night(scored, 2, 9),
        lambda: scored.write(
            "inbox/x.csv", "id,text\n1-1,a later record takes over from this key\n"
        ),
        lambda: (scored.folder / "inbox/n002.csv").unlink(),
    ]
    for change in changes:
        change()
        pipeline.score()
        columns = ", ".join(pipeline.sql(rows).column_names)
        expected = scored.rows(f"from ({rows}) order by all")
        assert scored.rows(f"select {columns} from predictions order by all") == expected
