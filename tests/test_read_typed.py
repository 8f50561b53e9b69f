from datetime import date

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from textmill import UserError


def test_json_lines_keep_their_values(project):
    content = (
        '\ufeff{"text": "a", "n": 1, "mixed": 7, '
        '"tags": ["x"], "meta": {"k": 1}, "zip": "123"}\r\n\n'
        '{"n": 2.5, "text": "b", "mixed": "007", "late": true, "big": 123456789012345678901234}'
    )
    assert project.ingest("data.jsonl", content) == [
        ("a", 1.0, "7", ["x"], '{"k": 1}', "123", None, None),
        ("b", 2.5, "007", None, None, None, True, "123456789012345678901234"),
    ]


def test_a_field_that_changes_type_far_into_the_file_is_read(project):
    rows = project.ingest("data.jsonl", '{"id": 1}\n' * 20_000 + '{"id": "A7", "more": 1}\n')
    assert (len(rows), rows[0], rows[-1]) == (20_001, ("1", None), ("A7", 1))


def test_bad_json_lines_are_rejected(project):
    bad = [
        '{"text": "cut',
        "[1]",
        '{"text": "a", "text": "b"}',
        '{"text": "\\ud83d"}',
        "[" * 100_000,
    ]
    content = '{"text": "\\ud83d\\ude42"}\n' * 10 + "\n".join(bad)
    assert project.ingest("data.jsonl", content, max_rejects=0.5) == [("🙂",)] * 10
    assert project.rows("select line, raw from rejects order by line") == list(enumerate(bad, 11))


def test_parquet_keeps_its_types(project):
    table = pa.table(
        {
            "text": pa.array(["a", None]).dictionary_encode(),
            "day": [date(2026, 3, 4), None],
            "vector": [[0.5], []],
            "zip": ["123", "456"],
        }
    )
    pq.write_table(table, project.folder / "data.parquet")
    project.configure(sources={"data": "data.parquet"}).ingest()
    assert project.records() == [("a", date(2026, 3, 4), [0.5], "123"), (None, None, [], "456")]


def test_formats_mix_in_one_source(project):
    project.write("in/a.csv", "text,n\na,1\n")
    project.write("in/b.jsonl", '{"N": 2.5, "text": "b"}')
    pq.write_table(
        pa.table({"text": ["c"], "n": pa.array([3], pa.int32())}), project.folder / "in/c.parquet"
    )
    project.configure(sources={"data": "in"}).ingest()
    assert project.records() == [("a", 1), ("b", 2.5), ("c", 3)]


@pytest.mark.parametrize(
    ("name", "message"), [("data.parquet", "not a whole Parquet file"), ("data.xyz", "`format`")]
)
def test_an_unreadable_file_is_named(project, name, message):
    with pytest.raises(UserError, match=message):
        project.ingest(name, "text\nhello\n")
