import json
import random
import subprocess
import sys
from pathlib import Path

import duckdb
import fsspec
import pyarrow.parquet as pq
import pytest
import tiny
from project import stages

from textmill import TextmillError, UserError
from textmill.errors import PassingError

COMPARED = "id, text, prediction, model_version"
TEXTS = [text for text, _ in tiny.labelled_rows(200, seed=5)]


class DuckDbFile:
    def __init__(self, path):
        self.url = str(path)

    def __call__(self, *statements):
        with duckdb.connect(self.url) as connection:
            rows = [connection.execute(each).fetchall() for each in statements][-1]
        return ["|".join(map(str, row)) for row in rows]


@pytest.fixture(params=["postgresql", "duckdb"])
def tables(request, tmp_path):
    if request.param == "duckdb":
        return DuckDbFile(tmp_path / "mine.duckdb")
    return request.getfixturevalue("database")


def write_to(project, *places, **score):
    return project.configure(score={"from": "inbox", "key": "id", "write_to": places, **score})


def published(project, columns=COMPARED):
    return sorted(
        "|".join(map(str, row)) for row in project.rows(f"select {columns} from predictions")
    )


def delivered(tables, columns=COMPARED):
    return sorted(tables(f"select {columns} from p_predictions"))


def test_nights_send_only_what_changed(scored, tables):
    scored.configure(sources={"inbox": {"path": "inbox/*.csv", "mode": "mirror"}})
    pipeline, rng, rows = write_to(scored, tables.url), random.Random(0), {}
    pipeline.score()
    assert scored.computed("deliver") == 40 and pipeline.score() == []
    for night in range(4):
        before = dict(rows)
        rows = {key: text for key, text in rows.items() if rng.random() < 0.8}
        rows |= {key: rng.choice(TEXTS) for key in rng.sample(range(100, 130), 8)}
        scored.write_csv("inbox/2.csv", "id,text", rng.sample(list(rows.items()), len(rows)))
        pipeline.score()
        assert delivered(tables) == published(scored), night
        assert scored.computed("deliver") == len(rows.items() - before.items())
    scored.configure(max_length=6).score()
    assert delivered(tables) == published(scored) and published(scored)[0].endswith("|2")


def test_the_users_column_and_view_outlive_new_columns_and_a_repair(scored, tables):
    write_to(scored, tables.url).score()
    tables(
        "alter table p_predictions add column note text",
        "update p_predictions set note = 'seen' where id = '3'",
        "create view mine as select id, note from p_predictions where note is not null",
    )
    for more in ("length(text) as size", "text as size", "1 as other"):
        write_to(scored, tables.url, **{"from": f"select *, {more} from inbox"}).score()
        columns = f"{COMPARED}, {more.split()[-1]}"
        assert delivered(tables, columns) == published(scored, columns)
    tables(
        "delete from p_predictions where id = '1'",
        "update p_predictions set prediction = 'x' where id = '2'",
        "insert into p_predictions (id) values ('stray')",
    )
    assert "2 rows written, 1 deleted" in scored.pipeline.deliver()[0].outcome.summary
    assert delivered(tables) == published(scored) and tables("select * from mine") == ["3|seen"]
    tables("drop view mine")
    write_to(scored, tables.url, **{"from": "select id::int as id, text from inbox"}).score()
    with pytest.raises(UserError, match="your column 'note'"):
        write_to(scored, tables.url, key="text").score()
    assert tables("select id + 1, note from p_predictions where note is not null") == ["4|seen"]


def test_a_table_that_was_dropped_restored_or_given_a_new_key_is_made_whole(scored, tables):
    pipeline = write_to(scored, tables.url)
    pipeline.score()
    manifest = (scored.stored / "manifest.json").read_bytes()
    scored.write_csv("inbox/2.csv", "id,text", [(50, TEXTS[0])])
    pipeline.score()
    # The warehouse goes back to a backup, and the table does not.
    (scored.stored / "manifest.json").write_bytes(manifest)
    scored.write_csv("inbox/2.csv", "id,text", [(51, TEXTS[1])])
    pipeline.score()
    assert delivered(tables) == published(scored)
    write_to(scored, tables.url, key=["_file", "_row"]).score()
    assert delivered(tables, "_row, text") == published(scored, "_row, text")
    tables("drop table p_predictions")
    scored.write_csv("inbox/3.csv", "id,text", [(52, TEXTS[2])])
    pipeline.score()
    assert delivered(tables) == published(scored)


def test_a_table_of_someone_elses_is_never_touched(scored, tables, tmp_path):
    other = scored.copy_to(tmp_path / "other")
    write_to(scored, tables.url).score()
    with pytest.raises(UserError, match="another warehouse"):
        write_to(other, tables.url).score()
    tables("drop table p_predictions", "create table p_predictions as select 'mine' as id")
    tables("create view seen as select 'mine' as id")
    scored.write_csv("inbox/2.csv", "id,text", [(50, TEXTS[0])])
    for table in ("P_predictions", "seen"):
        with pytest.raises(UserError, match="not made by textmill"):
            write_to(scored, {"path": tables.url, "table": table}).score()
        assert tables(f"select * from {table}") == ["mine"]
    assert len(published(scored)) == 41


def test_an_outage_holds_up_nothing_else_and_is_made_up_for(scored, database, outage, tmp_path):
    pipeline = write_to(scored, database.url, (file := DuckDbFile(tmp_path / "a.duckdb")).url)
    pipeline.score()
    for night in (2, 3):
        scored.write_csv(f"inbox/{night}.csv", "id,text", [(50 + night, TEXTS[night])])
        with outage(), pytest.raises(PassingError, match="published, but not delivered"):
            pipeline.score()
    assert delivered(file) == published(scored) and "deliver" in pipeline.health().problems[0]
    assert stages(pipeline.score()) == ["deliver"] and scored.computed("deliver") == 2
    assert delivered(database) == published(scored) and pipeline.health().healthy


def test_a_delivery_that_fails_halfway_changes_nothing(scored, database):
    scored.configure(sources={"inbox": {"path": "inbox/*.csv", "mode": "mirror"}})
    write_to(scored, database.url).score()
    before = delivered(database)
    database("alter table p_predictions add check (id <> '99')")
    scored.write_csv("inbox/1.csv", "id,text", [(1, TEXTS[0]), (99, TEXTS[1])])
    with pytest.raises(UserError, match="check constraint"):
        scored.pipeline.score()
    assert delivered(database) == before


def test_postgresql_gets_each_type_and_any_text(scored, database):
    values = {
        "'a' || chr(0) || '''; drop table x; --\\'": ("text", "a\ufffd'; drop table x; --\\"),
        "{'a': chr(0) || '\\u0000'}": ("jsonb", '{"a": "\ufffd\\\\u0000"}'),
        "['x', null, chr(0)]": ("text[]", "{x,NULL,\ufffd}"),
        "[0.5, 1]::float[2]": ("real[]", "{0.5,1}"),
        "[]::int[]": ("integer[]", "{}"),
        "[[1], [2, 3]]": ("jsonb", "[[1], [2, 3]]"),
        "12.50": ("numeric", "12.50"),
        "18446744073709551615::ubigint": ("numeric", "18446744073709551615"),
        "date '2026-01-02'": ("date", "2026-01-02"),
        "timestamp '2026-01-02 03:04:05.678'": (
            "timestamp without time zone",
            "2026-01-02 03:04:05.678",
        ),
        "null::double": ("double precision", ""),
        "3::tinyint": ("integer", "3"),
    }
    columns = ", ".join(f'{sql} as "c ""{place}"' for place, sql in enumerate(values))
    write_to(scored, database.url, **{"from": f"select *, {columns} from inbox"}).score()
    for place, expected in enumerate(values.values()):
        column = f'"c ""{place}"'
        assert database(f"select pg_typeof({column}), {column} from p_predictions limit 1") == [
            "|".join(expected)
        ]
    same = "abs((probabilities ->> prediction)::real - confidence) < 1e-6"
    assert database(f"select count(*) from p_predictions where {same}") == ["40"]


def test_forgotten_rows_leave_every_place(scored, tables):
    write_to(scored, tables.url, "out/").score()
    text = scored.value("select text from inbox where id = '7'")
    scored.pipeline.forget("id = '7'")
    assert delivered(tables) == published(scored) and len(published(scored)) == 39
    for path in scored.folder.rglob("*.parquet"):
        assert text not in str(pq.read_table(path).to_pylist()), path


def test_a_duckdb_file_that_is_open_is_left_for_the_next_run(scored, tmp_path):
    pipeline = write_to(scored, (file := DuckDbFile(tmp_path / "a.duckdb")).url)
    script = f"import duckdb; c = duckdb.connect({file.url!r}); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as notebook:
        notebook.stdout.readline()
        with pytest.raises(PassingError, match="open in another program"):
            pipeline.score()
    with duckdb.connect(file.url), pytest.raises(PassingError, match="open in another program"):
        pipeline.score()
    pipeline.score()
    assert delivered(file) == published(scored)


@pytest.fixture(params=["disk", "s3"])
def place(request, tmp_path):
    return (
        str(tmp_path / "a [1]")
        if request.param == "disk"
        else request.getfixturevalue("bucket").url
    )


def in_parquet(path):
    files, path = fsspec.url_to_fs(path, skip_instance_cache=True)
    names = [name for name in files.find(path) if name.endswith(".parquet")]
    rows = [row for name in names for row in pq.read_table(files.open(name)).to_pylist()]
    if not path.endswith(".parquet"):
        index = json.loads(files.cat_file(f"{path}/_textmill.json"))
        assert sorted(index["files"]) == sorted(Path(name).name for name in names)
    return sorted("|".join(str(row[name]) for name in COMPARED.split(", ")) for row in rows)


def test_parquet_files_follow_the_table(scored, place):
    pipeline = write_to(scored, f"{place}/out/")
    pipeline.score()
    for rows in ([(50, TEXTS[0]), (51, TEXTS[1])], [(50, TEXTS[0])]):
        scored.write_csv("inbox/2.csv", "id,text", rows)
        pipeline.score()
        assert scored.computed("deliver") == len(rows)
        assert in_parquet(f"{place}/out") == published(scored)
    for night in (3, 4):
        scored.write_csv(f"inbox/{night}.csv", "id,text", [(50 + night, TEXTS[night])])
        write_to(scored, f"{place}/one.parquet").score()
        assert in_parquet(f"{place}/one.parquet") == published(scored)


def test_files_of_someone_elses_are_never_touched(scored, place):
    files, root = fsspec.url_to_fs(place, skip_instance_cache=True)
    files.makedirs(f"{root}/out", exist_ok=True)
    files.pipe_file(f"{root}/out/mine.parquet", b"my own bytes")
    for path in ("out/", "out/mine.parquet"):
        with pytest.raises(UserError, match="not made by textmill"):
            write_to(scored, f"{place}/{path}").score()
    assert [files.cat_file(each) for each in files.find(root)] == [b"my own bytes"]


def test_an_upload_that_breaks_off_leaves_the_last_table(scored, s3, bucket):
    write_to(scored, bucket.url + "/").score()
    before = published(scored)
    s3.refusing = lambda method, path: method == "PUT" and "/part-" in path
    with pytest.raises(TextmillError, match="not delivered"):
        scored.configure(max_length=6).score()
    s3.refusing = lambda *_: False
    assert in_parquet(bucket.url) == before
    scored.pipeline.score()
    assert in_parquet(bucket.url) == published(scored) != before


@pytest.mark.parametrize(
    ("place", "keys", "message"),
    [
        ("out.csv", {}, "cannot write to"),
        ("warehouse/catalog.duckdb", {}, "inside the warehouse"),
        ("more/a.parquet", {}, "would read what is delivered"),
        ("a.duckdb", {"key": []}, "set `score.key`"),
        ({"path": "out/", "table": "t"}, {}, "no database"),
        ({"path": "a.duckdb", "tabel": "t"}, {}, "Did you mean 'table'"),
        (
            "a.duckdb",
            {"from": "select nullif(id, '3') as id, text from inbox"},
            "A row has no 'id'",
        ),
    ],
)
def test_a_mistake_is_named(scored, place, keys, message):
    scored.configure(sources={"inbox": "inbox/*.csv", "more": "more/*.parquet"})
    with pytest.raises(UserError, match=message):
        write_to(scored, place, **keys).score()
