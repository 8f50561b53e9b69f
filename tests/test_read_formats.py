"""Every format but delimited text and Parquet, loose and inside archives."""

import gzip
import io
import json
import random
import sqlite3
import tarfile
import zipfile
from contextlib import closing
from datetime import date

import duckdb
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from textmill import UserError
from textmill.tasks.ingest import archives
from textmill.tasks.ingest.readers import request

NAMES = ["text", "label", "note"]


def workbook(**sheets):
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(content)
    return content.getvalue()


def zipped(members):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return content.getvalue()


def tarred(members):
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w:gz") as archive:
        for name, data in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return content.getvalue()


def as_bytes(kind, rows, scratch):
    records = [dict(zip(NAMES, row, strict=True)) for row in rows]
    table = pa.Table.from_pylist(records)
    match kind:
        case "json":
            return json.dumps(records, indent=1).encode()
        case "jsonl":
            return "\n".join(json.dumps(each, ensure_ascii=False) for each in records).encode()
        case "xlsx":
            return workbook(data=[NAMES, *rows])
        case "parquet":
            pq.write_table(table, scratch)
        case "arrow" | "feather":
            start = pa.ipc.new_stream if kind == "arrow" else pa.ipc.new_file
            with start(scratch, table.schema) as writer:
                writer.write_table(table)
        case "duckdb":
            with duckdb.connect(scratch) as database:
                database.from_arrow(table).create("odd name")
        case "sqlite":
            with closing(sqlite3.connect(scratch)) as database, database:
                database.execute('create table "a ""b" (text, label, note)')
                database.executemany('insert into "a ""b" values (?, ?, ?)', rows)
    return scratch.read_bytes()


KINDS = ["json", "jsonl", "xlsx", "parquet", "arrow", "feather", "duckdb", "sqlite"]


@pytest.mark.parametrize("kind", KINDS)
def test_random_tables_round_trip_loose_and_packed(project, tmp_path, kind):
    rng = random.Random(kind)
    pieces = ['"', ",", "\t", "\n", " ", "\\", "[", "}", "ป่า", "バス", "İ", "007", "null", "\u2028"]
    rows = [
        tuple("x" + "".join(rng.choices(pieces, k=rng.randint(0, 5))) + "y" for _ in NAMES)
        for _ in range(200)
    ]
    content, name = as_bytes(kind, rows, tmp_path / "scratch"), f"data.{kind}"
    project.write(name, content)
    project.write(f"{name}.gz", gzip.compress(content))
    project.write("all.zip", zipped({f"a/{name}": content, f"__MACOSX/a/._{name}": b"\0"}))
    project.write("all.tar.gz", tarred({f"./a/{name}": content, "README": b"hi"}))
    for path in (name, f"{name}.gz", "all.zip", f"all.tar.gz/*/*.{kind}"):
        project.configure(sources={"data": path}).ingest()
        assert project.records() == rows, path


@pytest.mark.parametrize(
    "content",
    [
        '[{"text": "a"}, {"text": "b"}]',
        '{"text": "a"}\n{"text": "b"}\n',
        '{\n "text": "a"\n}\n{\n "text": "b"\n}',
        '\ufeff[\r\n"a",\r\n"b"]',
    ],
)
@pytest.mark.parametrize("name", ["data.json", "data.jsonl"])
def test_the_content_tells_json_arrays_from_lines(project, name, content):
    assert project.ingest(name, content) == [("a",), ("b",)]


def test_an_array_that_is_cut_off_stores_nothing(project):
    with pytest.raises(UserError, match=r"data.json, from line 2: not valid JSON"):
        project.ingest("data.json", '[{"text": "a"},\n{"text": "b')


def test_a_workbook_loses_no_row_to_blanks(project):
    rows = [
        ["March"],
        [],
        ["id", "text", "day"],
        [None, "first", date(2026, 3, 4)],
        [],
        ["007", "second", None],
        [8, 12, date(2026, 3, 5)],
    ]
    assert project.ingest("data.xlsx", workbook(notes=[["made by"], ["us"]], rows=rows)) == [
        (None, "first", date(2026, 3, 4)),
        ("007", "second", None),
        ("8", "12", date(2026, 3, 5)),
    ]


def test_a_workbook_that_starts_with_a_blank_cell_keeps_that_column(project):
    content = workbook(data=[[None, "text"], [0, "a"], [1, "b"]])
    assert project.ingest("data.xlsx", content) == [(0, "a"), (1, "b")]


def test_two_fitting_sheets_are_ambiguous(project):
    content = workbook(March=[["text"], ["a"]], April=[["text"], ["b"]])
    with pytest.raises(UserError, match=r"\['March', 'April'\].*`sheet`"):
        project.ingest("data.xlsx", content)
    assert project.ingest("data.xlsx", content, sheet="april") == [("b",)]


def test_a_database_names_its_tables_and_its_log_is_read(project):
    with closing(sqlite3.connect(project.folder / "app.db", isolation_level=None)) as database:
        database.executescript(
            "pragma journal_mode = wal; create table other (a); create table posts (text);"
            "insert into posts values ('a')"
        )
        with pytest.raises(UserError, match=r"tables other, posts.*`table`"):
            project.configure(sources={"data": "app.db"}).ingest()
        pipeline = project.configure(sources={"data": {"path": "app.db", "table": "posts"}})
        pipeline.ingest()
        database.execute("insert into posts values (2)")
        pipeline.ingest()
    assert project.records() == [("a",), ("2",)]


def test_lines_keep_their_numbers(project):
    rows = project.ingest("in/a.txt", '"one", two\r\n\r\nป่า\u2028ปา\n#3')
    assert rows == [('"one", two', 1, "in"), ("ป่า\u2028ปา", 3, "in"), ("#3", 4, "in")]


def test_documents_have_their_folders_names(project):
    project.write("all.tgz", tarred({"r/pos/1.txt": b"good\n\nfilm\n", "r/neg/1.txt": b"bad"}))
    project.configure(sources={"data": {"path": "all.tgz/r", "format": "documents"}}).ingest()
    assert project.rows("select text, folder, _file from data order by text") == [
        ("bad", "neg", "all.tgz/r/neg/1.txt"),
        ("good\n\nfilm", "pos", "all.tgz/r/pos/1.txt"),
    ]


def test_wikiextractors_articles(project):
    article = '<doc id="7" url="u" title="A "b"">\nA\n\nR&amp;D\n</doc>\n'
    content = article + article.replace("\n", "\r\n") + article[:-8]
    rows = project.ingest("AA/wiki_00", content, format="wikiextractor", max_rejects=0.5)
    assert rows == [("7", "u", 'A "b"', "A\n\nR&D")] * 2
    assert project.column("select line from rejects") == [11]


def test_conll_sentences(project):
    content = "-DOCSTART- O\n\n# sent_id = 1\n#tag\tO\nParis\tB-loc\n\t\nhi O\n\n\nbad\n"
    assert project.ingest("data.conll", content, max_rejects=0.5) == [
        ("#tag Paris", ["#tag", "Paris"], ["O", "B-loc"]),
        ("hi", ["hi"], ["O"]),
    ]
    assert project.rows("select line, raw from rejects") == [(10, "bad")]


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1252", "café €"),
        ("cp1254", "IŞIK İZMİR"),
        ("shift-jis", "バスと表"),
        ("gbk", "今天很好"),
        ("tis-620", "ป่า"),
        ("utf-16", "ป่า バス"),
    ],
)
def test_encodings(project, encoding, text):
    for name, content in {"a.csv": f"text\n{text}\n", "a.json": f'["{text}"]'}.items():
        with pytest.raises(UserError, match=f"{name}.*`encoding`"):
            project.ingest(name, content.encode(encoding))
        assert project.ingest(name, content.encode(encoding), encoding=encoding) == [(text,)]


def test_members_never_land_where_their_names_say(project, tmp_path):
    names = ["../../../../../../escaped.csv", f"{tmp_path}/absolute.csv"]
    assert len(project.ingest("a.tgz", tarred(dict.fromkeys(names, b"text\nhi\n")))) == 2
    assert list(tmp_path.rglob("*.csv")) == []


def test_only_the_changed_member_of_an_archive_is_read_again(project):
    project.ingest("a.zip", zipped({"1.csv": "text\na\n", "2.csv": "text\nb\n"}))
    project.write("a.zip", zipped({"1.csv": "text\na\n", "2.csv": "text\nb\nc\n"}))
    assert project.pipeline.ingest()[0].outcome.rows_in == 2
    assert project.records() == [("a",), ("b",), ("c",)]


@pytest.mark.parametrize(
    "name", ["a.zip", "a.tar.gz", "a.csv.gz", "a.csv.bz2", "a.xlsx", "a.arrow", "a.db"]
)
def test_a_file_that_is_cut_off_is_named(project, name):
    whole = gzip.compress(random.Random(0).randbytes(5000))
    with pytest.raises(UserError, match=name):
        project.ingest(name, whole[:2000])


@pytest.mark.parametrize(
    ("name", "pack"),
    [
        ("a.zip", lambda data: zipped({"a.csv": data})),
        ("a.tgz", lambda data: tarred({"a.csv": data})),
        ("a.csv.gz", gzip.compress),
        ("a.xlsx", lambda data: zipped({"xl/sharedStrings.xml": data})),
    ],
)
def test_expansion_has_a_limit(project, monkeypatch, name, pack):
    monkeypatch.setattr(archives, "_ALWAYS_ALLOWED_BYTES", 1 << 20)
    with pytest.raises(UserError, match="over 200 times its size"):
        project.ingest(name, pack(b"a" * (4 << 20)))


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.txt", "a.conll"])
def test_a_record_has_a_limit(project, name):
    with pytest.raises(UserError, match="over the limit of 33,554,432 characters"):
        project.ingest(name, "a" * (request.RECORD_LIMIT + 10))


def test_json_nesting_has_a_limit(project):
    deep = '{"text": "a", "x": ' + "[" * 101 + "]" * 101 + "}\n"
    with pytest.raises(UserError, match="nests over 100 levels"):
        project.ingest("a.jsonl", deep)


@pytest.mark.parametrize(
    "whole",
    [
        {"version": 1, "data": [{"text": "a", "n": 1}, {"Text": "b", "n": 2}]},
        {"text": ["a", "b"], "n": [1, 2]},
        {"text": {"0": "a", "1": "b"}, "n": {"0": 1, "1": 2}},
        {"links": [{"to": "next"}], "data": [{"text": "a", "n": 1}, {"text": "b", "n": 2}]},
    ],
)
def test_records_inside_one_object(project, whole):
    assert project.ingest("a.json", json.dumps(whole)) == [("a", 1), ("b", 2)]


def test_an_array_of_one_record_is_not_unwrapped(project):
    content = '[{"tokens": ["a", "b"], "tags": ["O", "O"]}]'
    assert project.ingest("a.json", content) == [(["a", "b"], ["O", "O"])]


def test_lines_of_arrays_are_not_taken_for_texts(project):
    with pytest.raises(UserError, match="line 2: records have to be objects"):
        project.ingest("a.jsonl", '["q", "a"]\n["r", "b"]\n')


def test_lists_stay_lists_beside_empty_ones(project):
    project.write("in/a.jsonl", '{"l": [], "n": [1]}')
    project.write("in/b.jsonl", '{"l": ["x, y"], "n": [1.5]}')
    project.configure(sources={"data": "in"}).ingest()
    assert project.records() == [([], [1.0]), (["x, y"], [1.5])]


def test_a_workbook_with_merged_cells_typed_numbers_and_its_header_again(project):
    rows = [[], [None, "label", "text", "n"], [None, "x", "a", 1.234], [None, None, "b", "4,5"]]
    book = openpyxl.load_workbook(io.BytesIO(workbook(data=[*rows, rows[1], [None, "y", "c", 2]])))
    book.active.merge_cells("B3:B4")
    book.save(content := io.BytesIO())
    assert project.ingest("a.xlsx", content.getvalue()) == [
        ("x", "a", 1.234),
        ("x", "b", 4.5),
        ("y", "c", 2),
    ]


@pytest.mark.parametrize(
    "content",
    [
        "# text-en = x\n1\tde\tO\t-\n2\tel\tB-x\t-\n",
        "#\turl\tdate\n1\tde\tO\n2\tel\tB-x\n",
        "# a note\nde\tO\nel\tB-x\n",
        "1-2\tdel" + "\t_" * 8 + "\n1\tde\t_\tO" + "\t_" * 6 + "\n2\tel\t_\tB-x" + "\t_" * 6 + "\n",
    ],
)
def test_conll_with_numbers_and_comments(project, content):
    project.ingest("a.conll", f"{content}\n{content}")
    assert project.rows("select text, tags from data") == [("de el", ["O", "B-x"])] * 2


def test_side_files_in_a_folder_are_not_records(project):
    project.write("d [old]/x/train.csv", "text,label\na,b\n")
    project.write("d [old]/labels.txt", "b\n")
    with pytest.raises(UserError, match=r"labels.txt.*glob"):
        project.configure(sources={"data": "d [old]"}).ingest()
    project.configure(sources={"data": "d [old]/*/*.csv"}).ingest()
    assert project.records() == [("a", "b")]


def test_database_values_that_parquet_has_no_type_for(project):
    with duckdb.connect(project.folder / "a.duckdb") as database:
        database.execute("create table t as select 'a' as text, interval 2 day as wait")
    with closing(sqlite3.connect(project.folder / "a.db")) as database:
        database.execute(
            "create table t as select 'a' as text union all select cast('çay' as blob)"
        )
    project.configure(sources={"data": "a.duckdb", "other": "a.db"}).ingest()
    assert (project.records(), project.column("select text from other")) == (
        [("a", "2 days")],
        ["a", "çay"],
    )


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ('{"text": ["a", "b"], "meta": [{"k": 1}, {"k": 2}]}', ["a", "b"]),
        ('{"text": ["a", "b"], "entities": [{"text": "b"}]}', [["a", "b"]]),
        ('{"text": "a", "replies": [{"text": "b", "label": "x"}]}', ["a"]),
        ('{"7": {"text": "a", "n": 1}, "8": {"text": "b", "n": 2}}', ["a", "b"]),
        ('{"data": [\n{"text": "a"},\n{"text": "b"}\n]}', ["a", "b"]),
    ],
)
def test_one_object_keeps_its_texts(project, content, texts):
    project.ingest("a.json", content)
    assert project.column("select text from data order by _row") == texts


def test_an_export_and_its_records_may_share_a_field(project):
    for night in "12":
        export = {"day": night, "data": [{"text": "a", "day": night}]}
        project.write(f"in/{night}.json", json.dumps(export))
        project.configure(sources={"data": "in"}).ingest()
    assert project.records() == [("a", "1"), ("a", "2")]


def test_an_export_and_its_records_may_both_have_metadata(project):
    for night in "12":
        export = {"meta": {"page": 1}, "data": [{"body": each, "meta": {"k": 1}} for each in "ab"]}
        project.write(f"in/{night}.json", json.dumps(export))
        project.configure(sources={"data": "in"}).ingest()
    assert project.column("select body from data order by _file, _row") == list("abab")


def test_json_lines_may_start_with_a_record_that_is_cut_off(project):
    content = '{"text": "a", "tags": [\n{"text": "b"}\n{"text": "c"}\n'
    assert project.ingest("a.jsonl", content, max_rejects=0.5) == [("b",), ("c",)]


def test_a_sheet_whose_columns_change_places_is_refused(project):
    rows = [["text", "label"], ["a", "x"], ["label", "text"], ["y", "b"]]
    with pytest.raises(UserError, match=r"a.xlsx: .*another order"):
        project.ingest("a.xlsx", workbook(rows=rows))


def test_unusable_records_inside_one_object_are_rejects(project):
    content = '{"data": [{"text": "a"}, null, {"text": "b", "text": "c"}]}'
    assert project.ingest("a.json", content, max_rejects=0.9) == [("a",)]
    assert project.value("select count(*) from rejects") == 2


def test_a_number_among_texts_keeps_its_point(project):
    rows = project.ingest("a.json", '[{"text": 1.5}, {"text": "4,5"}, {"text": "good"}]')
    assert rows == [("1.5",), ("4,5",), ("good",)]


@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ("1 CD O\n\nParis NNP B-x\nis V O\n", ["1", "Paris is"]),
        ("0\tParis\tB-x\n1\tis\tO\n", ["Paris is"]),
        ("#\tSYM\tO\n1\tCD\tO\nfan\tN\tO\n", ["# 1 fan"]),
        ("#love\tX\tO\n1\tCD\tO\nday\tN\tO\n", ["#love 1 day"]),
    ],
)
def test_conll_words_are_told_from_numbers_and_comments(project, content, texts):
    project.ingest("a.conll", content)
    assert project.column("select text from data order by _row") == texts


def test_an_article_keeps_its_links_and_swallows_no_other(project):
    content = '<doc id="1" url="u" title="AT&amp;T">\n?a=1&region=2\n</doc>\n'
    content += '<doc id="2\nb\n</doc>\n'
    rows = project.ingest("wiki_00", content, format="wikiextractor", max_rejects=0.5)
    assert rows == [("1", "u", "AT&T", "?a=1&region=2")]
    assert project.column("select line from rejects") == [4]


@pytest.mark.parametrize("rest", [b"", b"b.csv", b"x" * 512])
def test_a_tar_file_that_breaks_off_between_members_is_named(project, rest):
    whole = gzip.decompress(tarred({"a.csv": b"text\na\n", "b.csv": b"text\nb\n"}))
    with pytest.raises(UserError, match=r"a.tar is damaged"):
        project.ingest("a.tar", whole[:1024] + rest)


def test_a_document_is_not_taken_for_a_databases_journal(project):
    project.write("in/wall-street-journal", "news")
    project.write("in/app.db-journal", "pages")
    project.configure(sources={"data": {"path": "in", "format": "documents"}}).ingest()
    assert project.records() == [("news", "in")]


def test_a_packed_database_with_rows_in_its_log_is_refused(project, tmp_path):
    members = {"app.db": as_bytes("sqlite", [("a", "b", "c")], tmp_path / "scratch")}
    assert project.ingest("a.zip", zipped(members | {"app.db-wal": b""})) == [("a", "b", "c")]
    project.write("a.zip", zipped(members | {"app.db-wal": b"rows"}))
    with pytest.raises(UserError, match=r"a.zip/app.db has a log"):
        project.configure(sources={"data": "a.zip/app.db"}).ingest()
