import random
from datetime import UTC, date, datetime

import pytest

from textmill import UserError
from textmill.errors import PassingError
from textmill.tasks.ingest import postgres


def source(project, database, **options):
    return project.configure(sources={"data": {"path": database.url, **options}})


def test_a_table_is_read_again_only_if_it_changed(project, database):
    database("create schema app", 'create table app."My rows" (id int, text text)')
    database("insert into app.\"My rows\" values (2, 'two'), (1, 'ป่า'), (3, null)")
    pipeline = source(project, database, table='App."My rows"', key="id")
    pipeline.ingest()
    assert project.records() == [(1, "ป่า"), (2, "two"), (3, None)] and pipeline.ingest() == []
    database("update app.\"My rows\" set text = 'owt' where id = 2")
    database('delete from app."My rows" where id = 3')
    pipeline.ingest()
    assert project.records() == [(1, "ป่า"), (2, "owt")]
    database('truncate app."My rows"')
    with pytest.raises(UserError, match="mode: mirror"):
        pipeline.ingest()
    assert len(project.records()) == 2


def test_each_type_keeps_its_value(project, database):
    database("create type mood as enum ('sad', 'ok')")
    uuid = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
    values = {
        "'007'::varchar(9)": "007",
        "12::numeric(10)": 12,
        "1.25::numeric": 1.25,
        "12345678901234567890123::numeric": "12345678901234567890123",
        "null::numeric": None,
        "'12.34'::money": 12.34,
        "4000000000::oid": "4000000000",
        "array['infinity'::date]": ["infinity"],
        "7::information_schema.cardinal_number": 7,
        f"'{uuid}'::uuid": uuid,
        f"array['{uuid}'::uuid]": [uuid],
        "'ok'::mood": "ok",
        "'{\"a\": 1}'::jsonb": '{"a": 1}',
        "array['a', null]": ["a", None],
        "array[1.5]": ["1.5"],
        "'2026-01-02'::date": date(2026, 1, 2),
        "'infinity'::date": None,
        "'-infinity'::timestamp": None,
        "'2026-01-02 03:00+03'::timestamptz": datetime(2026, 1, 2, tzinfo=UTC),
        "'1 day'::interval": "1 day",
        "'03:04'::time": "03:04:00",
        "'10.0.0.1/8'::inet": "10.0.0.1/8",
        "'\\x00ff'::bytea": b"\x00\xff",
        "true": True,
        "3::int2": 3,
        "null": None,
    }
    columns = ", ".join(f'{sql} as "c {place}"' for place, sql in enumerate(values))
    source(project, database, query=f"select {columns}; ").ingest()
    assert dict(zip(values, project.records()[0], strict=True)) == values


def test_with_a_cursor_only_the_latest_rows_are_read_and_late_ones_are_found(
    project, database, monkeypatch
):
    monkeypatch.setattr(postgres, "WINDOW_ROWS", 5)
    database("create table t (id int, text text, at timestamptz)")
    database("insert into t select i, 'row ' || i, to_timestamp(i) from generate_series(1, 100) i")
    pipeline, rng = source(project, database, table="t", key="id", cursor="at"), random.Random(0)
    pipeline.ingest()
    for night in range(1, 5):
        last, now, edited = 100 * night, 100 * night + 100, rng.randrange(1, 9)
        new = f"select i, 'new', to_timestamp(i) from generate_series({now - 3}, {now}) i"
        database(
            f"insert into t {new}",
            f"update t set text = 'edit {night}', at = to_timestamp({now}) where id = {edited}",
            # A slow transaction's row, which is no later than the last one that was seen.
            f"insert into t values (-{night}, 'late', to_timestamp({last}))",
            f"insert into t values (-{night}0, 'undated', null)",
        )
        assert pipeline.ingest()[0].outcome.rows_in < 20 and pipeline.ingest() == []
        stored = [
            f"{id}|{text}" for id, text in project.rows("select id, text from data order by id")
        ]
        assert stored == database("select id, text from t order by id")
    database("alter table t add lang text not null default 'en'")
    pipeline.ingest()
    assert project.column("select distinct lang from data") == ["en"]
    source(project, database, query="select * from t where id = 50", key="id", cursor="at").ingest()
    assert project.column("select id from data") == [50]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs a `table` or a `query`"),
        ({"table": "nothing"}, 'relation "nothing" does not exist'),
        ({"table": "t; drop table t"}, "not a valid identifier"),
        ({"query": "select nextval('s')"}, "read-only"),
        ({"query": "select array[[1], [2]] a"}, "arrays of arrays"),
        ({"query": "select 1 a, 2 a"}, "two columns"),
        ({"query": "select 1 / id from t"}, "division by zero"),
        ({"table": "t", "key": "id", "cursor": "idd"}, "Did you mean 'id'"),
        ({"table": "t", "cursor": "id"}, "needs a `key`"),
    ],
)
def test_a_mistake_is_named(project, database, options, message):
    database("create sequence s", "create table t as select 0 as id")
    with pytest.raises(UserError, match=message):
        source(project, database, **options).ingest()


def test_a_server_that_is_down_may_be_tried_again(project, database, outage):
    with outage(), pytest.raises(PassingError, match="not currently accepting"):
        source(project, database, query="select 1").ingest()


@pytest.mark.parametrize(
    "password", ["se@cret", "se/cret", "se?cret", "se%cret", "se#cret", "se cret"]
)
def test_a_password_that_is_not_encoded_is_in_no_message(project, database, password):
    path = database.public.replace("://", f"://tester:{password}@")
    with pytest.raises(UserError) as refusal:
        project.configure(sources={"data": {"path": path, "query": "select 1"}}).ingest()
    assert "cret" not in str(refusal.value)


def test_a_forgotten_row_stays_out_of_its_own_table_only(project, database):
    database(
        "create table t as select i::numeric as id, i::text as text from generate_series(1, 3) i"
    )
    pipeline = source(project, database, table="t", key="id")
    pipeline.forget("id = '1'")
    database("insert into t values (4.5, 'new')", "create table u as select 1 as id")
    pipeline.ingest()
    assert project.column("select id from data order by 1") == ["2", "3", "4.5"]
    project.configure(sources={"other": {"path": database.url, "table": "u", "key": "id"}}).ingest()
    assert project.column("select id from other") == [1]


@pytest.mark.parametrize(
    "path",
    [
        "host=here password=secret",
        "jdbc:postgresql://here/a?password=secret",
        "postgresql+x://here/a?password=secret",
    ],
)
def test_another_notation_is_refused_unquoted(scored, path):
    for keys in ({"score": {"from": "inbox", "write_to": path}}, {"sources": {"inbox": path}}):
        with pytest.raises(UserError, match="postgresql://") as refusal:
            scored.configure(**keys).score()
        assert "secret" not in str(refusal.value)
