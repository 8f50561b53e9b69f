"""The flows on a real Prefect server, and the repository's deployments on a real worker."""

import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx
import pytest
from prefect.workers.process import ProcessWorker
from project import Project

from textmill.flows import launch

ROOT = Path(__file__).parent.parent
PREFECT = [sys.executable, "-m", "prefect"]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """An API client, and the environment that points processes at the server."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url, home = f"http://127.0.0.1:{port}/api", tmp_path_factory.mktemp("prefect")
    environment = os.environ | {"PREFECT_API_URL": url, "PREFECT_HOME": str(home)}
    start = [*PREFECT, "server", "start", "--host", "127.0.0.1", "--port", str(port), "--no-ui"]
    with subprocess.Popen(start, env=environment) as process, httpx.Client(base_url=url) as api:
        try:
            eventually(lambda: api.get("/health").is_success)
            yield api, environment
        finally:
            process.terminate()


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        try:
            if found := condition():
                return found
        except httpx.TransportError:
            pass
        time.sleep(0.3)
    raise TimeoutError


def finished_tasks(api, flow_run_id):
    only = {"flow_runs": {"id": {"any_": [flow_run_id]}}, "sort": "EXPECTED_START_TIME_ASC"}
    runs = api.post("/task_runs/filter", json=only).json()
    return [run["name"].split("-")[0] for run in runs if run["state_type"] == "COMPLETED"]


def test_with_a_server_a_command_is_a_flow_run_there(server, scored):
    api, environment = server
    scored.write("inbox/2.csv", "id,text\n99,win\n")
    assert scored.command("score", env=environment).returncode == 0
    (run,) = api.post("/flow_runs/filter").json()
    assert run["state_type"] == "COMPLETED"
    eventually(lambda: finished_tasks(api, run["id"]) == ["ingest", "score"])
    assert any("1 new file" in line["message"] for line in api.post("/logs/filter").json())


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


def test_the_embedded_server_wants_a_password(trained):
    url = launch._embedded_server()["api.url"]
    assert url.startswith("http://127.0.0.1:")
    assert httpx.post(f"{url}/flow_runs/filter").status_code == 401
