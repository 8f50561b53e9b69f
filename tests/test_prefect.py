"""The flows on a real Prefect server, and the repository's deployments on a real worker."""

import os
import shutil
import subprocess
import sys
from datetime import datetime
from pathlib import Path
from urllib.parse import quote
from zoneinfo import ZoneInfo

import httpx
import pyarrow.parquet as pq
import pytest
import stores
from prefect.blocks.notifications import CustomWebhookNotificationBlock
from prefect.blocks.system import Secret
from prefect.settings import temporary_settings
from prefect.workers.process import ProcessWorker
from project import Project
from servers import Api, eventually, free_port, process_group

from textmill.flows import launch

ROOT = Path(__file__).parent.parent
PREFECT = [sys.executable, "-m", "prefect"]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """An API client, and the environment that points processes at the server."""
    port = free_port()
    url, home = f"http://127.0.0.1:{port}/api", tmp_path_factory.mktemp("prefect")
    environment = os.environ | {"PREFECT_API_URL": url, "PREFECT_HOME": str(home)}
    start = [*PREFECT, "server", "start", "--host", "127.0.0.1", "--port", str(port), "--no-ui"]
    with subprocess.Popen(start, env=environment) as process, Api(port) as api:
        try:
            eventually(lambda: api.get("/health").is_success)
            yield api, environment
        finally:
            process.terminate()


def finished_tasks(api, flow_run_id):
    only = {"flow_runs": {"id": {"any_": [flow_run_id]}}, "sort": "EXPECTED_START_TIME_ASC"}
    runs = api.post("/task_runs/filter", json=only).json()
    return [run["name"] for run in runs if run["state_type"] == "COMPLETED"]


def test_with_a_server_a_command_is_a_flow_run_there(server, scored):
    api, environment = server
    scored.write("inbox/2.csv", "id,text\n99,win\n")
    assert scored.command("score", env=environment).returncode == 0
    run = api.all("flow_runs", sort="END_TIME_DESC", limit=1)[0]
    assert run["state_type"] == "COMPLETED"
    eventually(lambda: finished_tasks(api, run["id"]) == ["ingest", "score"])
    assert any("1 new file" in line["message"] for line in api.post("/logs/filter").json())


@pytest.mark.slow
def test_the_repositorys_deployments_train_and_score_the_demo(server, tmp_path):
    api, environment = server
    shutil.copy(ROOT / "prefect.yaml", tmp_path)
    shutil.copytree(
        ROOT / "examples/demo",
        tmp_path / "examples/demo",
        ignore=shutil.ignore_patterns("warehouse"),
    )
    template = ProcessWorker.get_default_base_job_template()
    api.post(
        "/work_pools/", json={"name": "textmill", "type": "process", "base_job_template": template}
    )
    subprocess.run(
        [*PREFECT, "--no-prompt", "deploy", "--all"], cwd=tmp_path, env=environment, check=True
    )
    deployments = {each["name"]: each for each in api.post("/deployments/filter").json()}
    assert deployments["demo-nightly"]["schedules"][0]["schedule"]["cron"] == "0 2 * * *"

    worker = [*PREFECT, "worker", "start", "--pool", "textmill", "--run-once"]
    for name in ("demo-train", "demo-nightly"):
        run = api.post(f"/deployments/{deployments[name]['id']}/create_flow_run", json={}).json()
        subprocess.run(worker, cwd=tmp_path.parent, env=environment, check=True, timeout=300)
        assert api.get(f"/flow_runs/{run['id']}").json()["state_type"] == "COMPLETED"
    routed = dict(
        Project(tmp_path / "examples/demo").rows("select id, prediction from predictions")
    )
    assert (len(routed), routed["1002"], routed["1004"]) == (20, "delivery", "account")


def test_a_passing_fault_is_retried_and_a_mistake_is_not(server, project):
    _, environment = server
    fail_once = """
import textmill.tasks.ingest.stage as stage, textmill.errors as errors
faults, run = [errors.{}("not now")], stage.run
def flaky(*arguments):
    if faults:
        raise faults.pop()
    return run(*arguments)
stage.run = flaky
"""
    project.write("a.csv", "text\na\n")
    project.configure(sources={"data": "a.csv"})
    for error, status in (("UserError", 2), ("PassingError", 0)):
        ended = project.command("ingest", prelude=fail_once.format(error), env=environment)
        assert ended.returncode == status
    assert project.column("select state from runs") == ["failed", "failed", "completed"]


def test_a_saved_block_gets_alerts_and_a_run_shows_its_progress(server, scored, receiver):
    api, environment = server
    with temporary_settings({"api.url": environment["PREFECT_API_URL"]}):
        block = CustomWebhookNotificationBlock(
            name="n", url=receiver.url, json_data={"said": "{{body}}"}
        )
        block.save("team")
    scored.write("inbox/2.csv", "id,text\n99,win\n")
    scored.configure(
        notify={"block": "custom-webhook/team"}, score={"from": "inbox", "checks": "false"}
    )
    at_once = "import textmill.progress; textmill.progress._SECONDS_BETWEEN_LINES = 0"
    assert scored.command("score", prelude=at_once, env=environment).returncode == 1
    assert "score.checks failed" in receiver.received[0]["said"]
    bars = api.all("artifacts", artifacts={"type": {"any_": ["progress"]}})
    assert ("ingest inbox", 100) in [(each["description"], each["data"]) for each in bars]


def deployments_of(api, name):
    found = api.all("deployments", deployments={"name": {"any_": [name]}})
    return {each["entrypoint"].split(".")[-1]: each for each in found}


def test_deploy_is_idempotent_and_removes_what_the_file_lost(server, project, textmill):
    api, environment = server
    pools = ("--train-pool", "big", "--score-pool", "small")
    project.configure(
        name="twice",
        train={"from": "labelled"},
        score={"from": "inbox", "schedule": "30 2 * * *", "timezone": "Europe/Berlin"},
        retrain={"schedule": "0 3 * * 0"},
    )

    def deployed():
        with temporary_settings({"api.url": environment["PREFECT_API_URL"]}):
            assert textmill("deploy", project, *pools)[0] == 0
        triggers = {e["id"] for e in api.all("automations") if e["name"].startswith("twice")}
        found = deployments_of(api, "twice").items()
        return triggers, {
            goal: (d["id"], d["work_pool_name"], len(d["schedules"])) for goal, d in found
        }

    triggers, first = deployed()
    assert {goal: each[1:] for goal, each in first.items()} == {
        "score": ("small", 1),
        "train": ("big", 1),
        "retrain": ("big", 0),
    }
    # A trigger that is made again misses the events in between.
    assert deployed() == (triggers, first) and len(triggers) == 3

    year = {"start_time": "2040-01-01T00:00:00+01:00", "end_time": "2041-01-01T00:00:00+01:00"}
    api.post(
        f"/deployments/{first['score'][0]}/schedule", json=year | {"min_runs": 400, "max_runs": 400}
    )
    which = {"deployments": {"id": {"any_": [first["score"][0]]}}}
    # The server's scheduler may add runs between two pages, which repeats some in the second.
    pages = (api.all("flow_runs", **which, offset=offset) for offset in (0, 200, 400))
    runs = {run["id"]: run for page in pages for run in page}.values()
    times = (datetime.fromisoformat(run["expected_start_time"]) for run in runs)
    days = [
        each.astimezone(ZoneInfo("Europe/Berlin")).date() for each in times if each.year == 2040
    ]
    assert len(days) == len(set(days)) == 366

    project.configure(score={"from": "inbox"}, retrain=None, train=None)
    left, found = deployed()
    assert found == {"score": (first["score"][0], "small", 0)}
    assert len(left) == 1 and left < triggers

    api.delete(f"/deployments/{first['score'][0]}").raise_for_status()
    again, _ = deployed()
    assert len(again) == 1 and again != left


@pytest.mark.slow
def test_a_killed_worker_and_missed_ticks_cost_nothing(server, scored):
    api, environment = server
    scored.write("inbox/2.csv", "id,text\n99,win\n")
    environment = environment | {"PREFECT_WORKER_QUERY_SECONDS": "1"}
    assert scored.command("deploy", env=environment).returncode == 0
    worker = [*PREFECT, "worker", "start", "--pool", "textmill-cpu", "--limit", "2"]
    for state in ("PENDING", "RUNNING"):
        with scored.pipeline.store.lock("score"), process_group(worker, env=environment):
            killed = api.start("textmill-score/p")
            eventually(lambda run=killed, state=state: api.state(run) == state)
    missed = [api.start("textmill-score/p") for _ in range(12)]
    with process_group(worker, env=environment):
        assert scored.command("score", env=environment).returncode == 0
        eventually(lambda: set(map(api.state, missed)) == {"COMPLETED", "CANCELLED"})
    assert scored.rows("select count(*), count(distinct id) from predictions") == [(41, 41)]
    assert scored.value("select sum(rows_computed) from runs where stage = 'score'") == 41


def test_the_embedded_server_wants_a_password(trained):
    url = launch._embedded_server()["api.url"]
    assert url.startswith("http://127.0.0.1:")
    assert httpx.post(f"{url}/flow_runs/filter").status_code == 401


@pytest.mark.slow
def test_no_credential_reaches_a_log_a_manifest_or_an_artifact(
    server, scored, database, s3, bucket, receiver
):
    api, environment = server
    environment = environment | s3.environment | {"DATABASE": database.url, "TOKEN": "link-token"}
    key = environment.pop("AWS_SECRET_ACCESS_KEY")
    with temporary_settings({"api.url": environment["PREFECT_API_URL"]}):
        Secret(value=key).save("s3-key")
        Secret(value=stores.PASSWORD).save("pg-password")
    database("create table t as select 77 as id, 'win' as text")
    bucket.put("in.csv", b"text\nrain\n")
    with stores.web() as web:
        web.files["a.csv"] = b"text\nsnow\n"
        link = web.url.replace("://", "://me:${TOKEN}@") + "/${TOKEN}/a.csv?key=${TOKEN}"
        sources = {"inbox": "inbox/*.csv", "web": link, "objects": f"{bucket.url}/*.csv"}
        scored.configure(
            secrets={"AWS_SECRET_ACCESS_KEY": "s3-key", "PGPASSWORD": "pg-password"},
            sources=sources | {"rows": {"path": "${DATABASE}", "table": "t"}},
            score={
                "from": "select rows.* from rows, (select count(*) from web, objects)",
                "key": "id",
                "write_to": [f"{database.public}?user=tester", f"{bucket.url}/out/"],
            },
            notify=receiver.url,
        )
        results = [scored.command("score", env=environment)]
        assert database("select id from p_predictions") == ["77"], results[0].stderr
        wrong = database.url.replace("tester:", "tester:link-token")
        results.append(scored.command("score", env=environment | {"DATABASE": wrong}))
        web.status = 403
        results += [scored.command(each, env=environment) for each in ("score", "status")]
    assert [each.returncode for each in results] == [0, 2, 2, 1]
    shown = [results, receiver.received, *(api.all(kind) for kind in ("logs", "artifacts"))]
    shown += [api.all("flow_runs"), api.all("task_runs")]
    for path in (each for each in scored.warehouse.rglob("*") if each.is_file()):
        shown.append(
            pq.read_table(path).to_pylist() if path.suffix == ".parquet" else path.read_bytes()
        )
    assert "password authentication failed" in (everything := str(shown))
    for secret in (key, "link-token", stores.PASSWORD, quote(stores.PASSWORD, safe="")):
        assert secret not in everything
