"""`textmill serve`, as a process of its own."""

import signal
from datetime import UTC, datetime
from uuid import uuid4

import httpx
import pytest
import websockets.sync.client
from servers import Api, eventually, free_port, serving

BY_VERSION = "select model_version, count(*) from predictions group by 1"
ENDED = {"COMPLETED", "CANCELLED", "FAILED", "CRASHED"}


def verdicts(project):
    return project.column("select verdict from models where verdict is not null order by version")


@pytest.mark.slow
def test_the_whole_loop(trained, receiver, tmp_path):
    port, home = free_port(), tmp_path / "prefect"
    api, exact = Api(port), {"fidelity": "exact"}
    trained.configure(
        score={"from": "inbox", "schedule": "* * * * *"},
        retrain={"new_labels": 100, "event": "labels.reviewed"},
        notify=receiver.url,
    )
    trained.write_csv("inbox/2.csv", "text,truth", [("win a prize", "spam"), ("q x z", "letters")])
    letters = [(f"{a} {b} the", "letters") for a in "qwxyzjkbcdef" for b in "qwxyzjkbcdef"]
    trained.write_csv("labelled/2.csv", "text,label", letters)

    with serving(home, port, trained.file) as process:
        _is_closed_to_other_pages(api, port)
        eventually(lambda: trained.rows(BY_VERSION) == [(2, 802)])
        assert trained.value("select trained_because from models where live") == "144 new labels"
        assert trained.rows(
            "select prediction, other_version from disagreements where text = 'q x z'"
        ) == [("letters", 1)]
        first = trained.rows("from prediction_history where model_version = 1 order by _file, _row")

        trained.configure(score={"from": "inbox"})
        eventually(lambda: not any(each["schedules"] for each in api.all("deployments")))
        # A scoring run that read the next edit would export the old weights as a version too.
        eventually(lambda: {each["state_type"] for each in api.all("flow_runs")} <= ENDED)
        trained.configure(train={"from": "labelled", "method": "probe"}, max_length=4, export=exact)
        event = {"event": "labels.reviewed", "resource": {"prefect.resource.id": "a.tool"}}
        api.post(
            "/events", json=[event | {"id": str(uuid4()), "occurred": _now()}]
        ).raise_for_status()
        eventually(lambda: verdicts(trained) == ["promoted", "promoted", "refused"])
        eventually(lambda: receiver.received)
        assert "significantly worse" in receiver.received[0]["message"]

        assert trained.command("rollback").returncode == 0
        assert trained.rows("from predictions order by _file, _row") == first
        assert trained.computed() == 0
        flows = {each["name"] for each in api.all("flows")}
        assert flows == {f"textmill-{each}" for each in ("score", "train", "retrain", "publish")}
        assert {"ingest", "train", "promote", "score"} <= {
            each["name"] for each in api.all("task_runs")
        }
        assert {"textmill-p-rows", "textmill-p-metrics"} <= {
            each["key"] for each in api.all("artifacts")
        }
        assert not {each["state_type"] for each in api.all("flow_runs")} & {"FAILED", "CRASHED"}
        process.send_signal(signal.SIGTERM)
        assert process.wait(40) == 0
    assert "Traceback" not in (home / "serve.log").read_text()


def _now():
    return datetime.now(UTC).isoformat()


def _is_closed_to_other_pages(api, port):
    own = f"http://127.0.0.1:{port}"
    assert "<html" in httpx.get(own).text
    assert api.post("/flows/filter", headers={"Origin": own}).status_code == 200
    for headers in (
        {"Origin": "https://example.org"},
        {"Origin": f"http://127.0.0.1:{port + 1}"},
        {"Origin": "null"},
        {"Host": f"example.org:{port}", "Origin": f"http://example.org:{port}"},
        {"Sec-Fetch-Site": "cross-site"},
    ):
        assert api.post("/flows/filter", headers=headers).status_code == 403
    with pytest.raises(websockets.InvalidStatus):
        websockets.sync.client.connect(
            f"ws://127.0.0.1:{port}/api/events/in", origin="https://example.org", proxy=None
        )


def test_another_address_needs_a_password(scored, textmill, monkeypatch):
    monkeypatch.delenv("PREFECT_SERVER_API_AUTH_STRING", raising=False)
    status, _, err = textmill("serve", scored, "--host", "0.0.0.0")
    assert status == 2 and "PREFECT_SERVER_API_AUTH_STRING" in err


def test_a_port_that_is_taken_is_named(scored, textmill, receiver):
    status, _, err = textmill("serve", scored, "--port", str(receiver.server_port))
    assert status == 2 and f"port {receiver.server_port}" in err
