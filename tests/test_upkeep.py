import time
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from project import stages

from textmill import UserError
from textmill.warehouse import store

SECRET = "zelda qx7 lives here"


def traces(project, text):
    """The warehouse's files that have the text, also in compressed form."""
    found = []
    for path in filter(Path.is_file, project.warehouse.rglob("*")):
        content = path.read_bytes()
        if path.suffix == ".parquet":
            content += str(pq.ParquetFile(path).read().to_pydict()).encode()
        found += [path] * (text.encode() in content)
    return found


def test_forgotten_rows_leave_no_trace_and_do_not_return(trained, textmill):
    pipeline = trained.configure(
        sources={"labelled": "labelled/*.csv", "inbox": {"path": "inbox/*.csv", "max_rejects": 1}},
        score={"from": "select upper(text) as text, truth from inbox"},
        retrain={},
    )
    trained.write("labelled/2.csv", f"text,label\n{SECRET},ham\n")
    trained.write("inbox/2.csv", f"text,truth\nwin,\n{SECRET},ham\n{SECRET},a,b\nrain,\n")
    pipeline.run()
    pipeline.ingest(limit=5000)
    where = ("--where", "text like '%qx7%'")
    assert (
        "would be erased: 1 from labelled, 1 from inbox, 1 from predictions"
        in textmill("forget", trained, *where, "--dry-run")[1]
    )
    assert traces(trained, "qx7") and traces(trained, "QX7")
    assert textmill("forget", trained, *where)[0] == 0
    assert traces(trained, "qx7") == traces(trained, "QX7") == []
    assert trained.value("select count(*) from predictions") == 802

    (trained.folder / "inbox/2.csv").unlink()
    trained.write("inbox/3.csv", f"text,truth\n{SECRET},ham\n{SECRET},a,b\nsnow,\n")
    trained.write("labelled/2.csv", f"text,label\n{SECRET},ham\nlunch now,ham\n")
    assert "1 forgotten" in pipeline.run()[0].outcome.summary
    pipeline.ingest(limit=5000)
    assert traces(trained, "qx7") == traces(trained, "QX7") == []
    assert trained.value("select count(*) from predictions") == 803 and trained.computed() == 1


def test_forgetting_a_key_takes_its_earlier_texts_too(scored):
    pipeline = scored.configure(sources={"inbox": {"path": "inbox/*.csv", "key": "id"}})
    for number, text in ((2, f"{SECRET} once"), (3, SECRET)):
        scored.write(f"inbox/{number}.csv", f"id,text\n99,{text}\n")
        pipeline.score()
    assert pipeline.forget("text = 'zelda qx7 lives here'") == {
        "inbox": 2,
        "predictions": 1,
        "prediction_history": 2,
    }
    scored.write("inbox/4.csv", f"id,text\n99,{SECRET} again\n")
    assert stages(pipeline.score()) == ["ingest"] and traces(scored, "qx7") == []
    assert scored.value("select count(*) from predictions") == 40


def test_a_condition_means_the_sources_columns_and_not_ours(scored):
    for text in ("rain", "snow"):
        scored.write("inbox/2.csv", f"id,text,status\n97,{text},open\n98,{SECRET},shut\n")
        scored.pipeline.score()
    erased = scored.pipeline.forget("status <> 'open'")
    assert erased == {"inbox": 1, "predictions": 1, "prediction_history": 1}
    assert scored.pipeline.plan() == []


def test_an_equal_id_of_a_joined_source_is_another_thing(scored):
    scored.write("people.csv", f"id,name\n8,{SECRET}\n")
    scored.write("inbox/2.csv", "id,text,person\n99,win,8\n")
    rows = "select inbox.id, text, name from inbox left join people on person = people.id"
    sources = {"inbox": "inbox/*.csv", "people": "people.csv"}
    scored.configure(sources=sources, score={"from": rows, "key": "id"}).score()
    assert set(scored.pipeline.forget("id = '8'", "people").values()) == {1}
    assert traces(scored, "qx7") == []
    scored.pipeline.score()
    assert scored.value("select count(*) from predictions") == 41


def test_rows_that_left_their_source_or_the_table_are_found_and_stay_out(scored):
    mirror = {"path": "inbox/*.csv", "mode": "mirror"}
    file = scored.write("inbox/2.csv", content := f"id,text\n99,{SECRET}\n")
    scored.configure(sources={"inbox": mirror}).score()
    file.unlink()
    scored.write("other.csv", "text\nrain\n")
    scored.configure(sources={"inbox": mirror, "other": "other.csv"}, score={"from": "other"})
    scored.pipeline.score()
    scored.configure(
        sources={"inbox": mirror, "other": "other.csv"}, score={"from": "inbox", "key": "id"}
    )
    assert scored.pipeline.forget("id = '99'")["prediction_history"] == 1
    file.write_text(content)
    scored.pipeline.score()
    scored.configure(sources={"mail": "inbox/"}, score={"from": "mail", "key": "id"}).score()
    assert traces(scored, "qx7") == []


def test_a_broken_file_or_query_does_not_stop_it(trained):
    text = trained.value("select text from labelled limit 1")
    trained.write("inbox/2.csv", b"text\n\xff\n")
    erased = trained.configure(train={"from": "selec oops"}).forget(f"text = '{text}'")
    assert erased["labelled"] == 1 and traces(trained, repr(text)) == []


def test_rows_that_only_look_alike_stay(project):
    project.ingest("a.csv", "text,who\nthanks,a\nthanks,b\n,c\n,d\n")
    assert project.pipeline.forget("_row in (1, 3)") == {"data": 2}
    again = project.ingest("a.csv", "text,who\nthanks,a\nthanks,b\n,c\n,d\nthanks,e\n")
    assert [who for _, who in again] == ["b", "d", "e"]
    project.ingest("b.csv", "text,who\nthanks,a\nhello,b\n")
    project.pipeline.forget("_row = 1")
    assert len(project.ingest("b.csv", "text,who\nthanks,a\nhello,b\nthanks,c\n")) == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["name = 'x'"], "fits no stored source"),
        (["true) or (true"], "not a SQL condition"),
        (["true", "inbx"], "Did you mean 'inbox'"),
        (["text > 3"], "fits no stored source"),
    ],
)
def test_a_wrong_condition_erases_nothing(scored, arguments, message):
    with pytest.raises(UserError, match=message):
        scored.pipeline.forget(*arguments)
    assert scored.value("select count(*) from inbox") == 40


def test_forgetting_everything_leaves_a_working_pipeline(scored):
    scored.pipeline.forget("true")
    assert scored.value("select count(*) from prediction_history") == 0
    scored.write("inbox/2.csv", "id,text\n99,win\n")
    scored.pipeline.score()
    assert scored.column("select id from predictions") == ["99"]


def test_gc_frees_what_is_old_and_unused_and_nothing_else(trained, monkeypatch):
    pipeline, junk = trained.pipeline, ["training/abc/checkpoint.pt", "cache/features/old/a.arrow"]
    junk = [trained.write(trained.stored / name, b"x" * 100) for name in junk]
    trained.write("inbox/1.csv", (trained.folder / "inbox/1.csv").read_text() + "win,\n")
    pipeline.score()
    table = trained.rows("from predictions")
    assert sum(pipeline.gc(keep_versions=0).values()) == 0

    tomorrow = time.time() + store.GRACE_SECONDS + 1
    monkeypatch.setattr(time, "time", lambda: tomorrow)
    planned = pipeline.gc(keep_versions=0, dry_run=True)
    assert all(path.exists() for path in junk)
    assert pipeline.gc(keep_versions=0) == planned
    assert (planned["checkpoints"], planned["caches"], planned["models"]) == (100, 100, 0)
    assert not any(path.exists() for path in junk) and any(
        trained.stored.glob("cache/features/*/*")
    )
    assert {
        path.name for path in trained.stored.glob("parts/*")
    } == pipeline.store.read().part_names()
    assert trained.rows("from predictions") == table and pipeline.run() == []
