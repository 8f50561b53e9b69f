import random

import numpy as np
import pyarrow as pa
import pytest
import tiny
from project import stages
from sklearn.metrics import accuracy_score, f1_score

from textmill.spec.load import PipelineFile
from textmill.tasks.context import Context
from textmill.tasks.monitor import stage as monitor
from textmill.tasks.monitor.distance import Shift

ALARMS = "select signal from drift where alarm order by 1"


def foreign(count, seed=0):
    rng = random.Random(seed)
    words = ["ฝน", "ลม", "ข้าว", "น้ำ", "บ้าน", "win", "rain"]
    return [(" ".join(rng.choices(words, k=30)), "") for _ in range(count)]


def test_drift_alarms_once_and_fills_the_review_queue(trained, receiver):
    pipeline = trained.configure(notify=receiver.url, retrain={"drift": True})
    trained.write_csv("inbox/2.csv", "text,truth", tiny.labelled_rows(300, seed=5))
    assert stages(pipeline.run()) == ["ingest", "score"]
    assert trained.rows("select count(*), bool_or(alarm) from drift") == [(8, False)]

    trained.write_csv("inbox/3.csv", "text,truth", foreign(60))
    pipeline.run()
    assert trained.column(ALARMS) == [] and pipeline.health().healthy
    trained.write_csv("inbox/4.csv", "text,truth", foreign(240, seed=1))
    assert stages(pipeline.run()) == ["ingest", "score", "monitor"]
    assert {"text_length", "unknown_token_rate"} <= set(trained.column(ALARMS))
    assert "drifted" in pipeline.health().problems[0]
    queue = trained.rows("select review_rank, text, confidence, _file from review_queue")
    assert [row[0] for row in queue] == list(range(1, 201))
    assert {row[3] for row in queue} <= {"inbox/3.csv", "inbox/4.csv"}
    least = trained.value("select min(confidence) from predictions where _file >= 'inbox/3.csv'")
    assert queue[0][2] == least
    assert pipeline.run() == []

    trained.write_csv("labelled/2.csv", "text,label", [(queue[0][1], "ham")])
    pipeline.score()
    assert queue[0][1] not in trained.column("select text from review_queue")
    assert "drift in" in trained.training_is_due()
    trained.write_csv("inbox/5.csv", "text,truth", tiny.labelled_rows(300, seed=6))
    pipeline.score()
    assert pipeline.health().healthy and not trained.training_is_due()
    trained.write_csv("labelled/3.csv", "text,label", [(queue[1][1], "ham")])
    pipeline.score()
    assert set(trained.column("select _file from review_queue")) <= {"inbox/3.csv", "inbox/4.csv"}
    assert trained.value("select count(*) from review_queue") == 199
    assert [each["kind"] for each in receiver.received] == ["drift"]


@pytest.mark.parametrize("text", ["ERROR 500", ""])
def test_a_broken_feed_is_drift(trained, text):
    trained.write_csv("inbox/2.csv", "text,truth", [(text, "spam")] * 300)
    trained.pipeline.score()
    assert "text_length" in trained.column(ALARMS)


def test_live_metrics_take_late_labels_and_leave_out_trained_rows(trained):
    rng, rows = random.Random(0), tiny.labelled_rows(1400)
    trained.write_csv("inbox/2.csv", "text,truth", rows[:600])
    late = [(text, rng.choice([label, label, "ham", "new"])) for text, label in rows[600:800]]
    relabelled = trained.column(
        "select text from labelled where md5(text)::uuid in "
        "(select text_key from splits where split = 'train') limit 50"
    )
    trained.write_csv("labelled/2.csv", "text,label", late + [(text, "2") for text in relabelled])
    assert stages(trained.pipeline.score()) == ["ingest", "score", "monitor"]
    predicted = dict(trained.rows("select text, prediction from predictions"))
    sides = [label for _, label in late], [predicted[text] for text, _ in late]
    found = dict(trained.rows("select metric, value from live_metrics where rows = 200"))
    assert found["accuracy"] == pytest.approx(accuracy_score(*sides))
    assert found["macro_f1"] == pytest.approx(f1_score(*sides, average="macro"))


def test_a_fault_in_the_labels_does_not_fail_the_night(trained, receiver):
    trained.write("inbox/2.csv", "text\nwin a prize\n")
    pipeline = trained.configure(train={"from": "select text from labelled"}, notify=receiver.url)
    assert stages(pipeline.score()) == ["ingest", "score"]
    assert "Monitoring failed" in receiver.received[0]["message"]
    assert not pipeline.health().healthy


@pytest.mark.parametrize("classes", [2, 77])
def test_chance_alone_raises_no_alarm_and_a_real_shift_does(classes):
    rng = np.random.default_rng(0)

    def alarm(shares, other, rows):
        draws = (rng.choice(classes, size, p=each) for each, size in ((shares, 500), (other, rows)))
        shift = Shift.of("prediction", *(pa.chunked_array([each.astype(str)]) for each in draws))
        return shift.distance >= 0.25 and shift.is_significant

    shares = [rng.dirichlet(np.full(classes, 3)) for _ in range(300)]
    assert sum(alarm(each, each, rng.integers(100, 500)) for each in shares) <= 1
    assert all(alarm(each, 0.4 * each + 0.6 * (each == each.min()), 200) for each in shares[:30])


def test_monitoring_goes_on_when_the_predictions_lack_a_new_text_column(trained):
    trained.write_csv("inbox/2.csv", "text,truth", foreign(120))
    trained.pipeline.score()
    queued = trained.value("select count(*) from review_queue")
    trained.configure(score={"from": "select text as body from inbox", "text": "body"})
    monitor.run(Context(PipelineFile.read(trained.file)))
    assert trained.value("select count(*) from review_queue") == queued > 0
