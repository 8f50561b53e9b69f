import csv
import random
import shutil

import pytest

from textmill import UserError
from textmill.tasks.ingest.readers import delimited

CLEAN = [("good, cheap", "pos"), ("bad", "neg")]


@pytest.mark.parametrize(
    "content",
    [
        'text,label\n"good, cheap",pos\nbad,neg',
        '\ufefftext,label\r\n"good, cheap",pos\r\nbad,neg\r\n',
        'text,label\r"good, cheap",pos\rbad,neg\r',
        'text,label\r\n"good, cheap",pos\nbad,neg\r\n',
        "text;label\ngood, cheap;pos\nbad;neg\n",
        "sep=;\ntext;label\ngood, cheap;pos\nbad;neg\n",
        "text\tlabel\ngood, cheap\tpos\nbad\tneg\n",
        '"text"\t"label"\n"good, cheap"\t"pos"\n"bad"\t"neg"\n',
        '\n\ntext,label\n\n"good, cheap",pos\n,\n  \nbad,neg\n\n',
        'Export of March,\n,\ntext,label\n"good, cheap",pos\nbad,neg\n',
        'Export, March\ntext,label\n"good, cheap",pos\nbad,neg\n',
        ' Text , LABEL\n"good, cheap",pos\nbad,neg\n',
        'text,label,\n"good, cheap",pos,\nbad,neg,\n',
        'text, label\n"good, cheap", pos\nbad, neg\n',
        'text,label\n"good, cheap",pos\ntext,label\nbad,neg\n',
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(project, content):
    assert project.ingest("data.csv", content) == CLEAN
    assert project.pipeline.sql("from data").column_names == ["text", "label", "_file", "_row"]


@pytest.mark.parametrize("header", ["text", "comment"])
def test_one_column_is_never_split(project, header):
    rows = project.ingest("data.csv", f'{header}\nfine\ngood;cheap\nwell, yes\n"a ""b"""\n')
    assert rows == [("fine",), ("good;cheap",), ("well, yes",), ('a "b"',)]


def test_texts_that_look_like_something_else_stay_text(project):
    rows = [("#1 fan", "NA"), ("null", "None"), ("nan", "yes"), ("007", "no"), ("=1+1", "EU")]
    assert project.ingest("data.csv", "text,label\n" + "\n".join(map(",".join, rows))) == rows


def test_extra_fields_are_rejected_with_their_lines(project):
    lines = [f"t{i},a" + ",extra" * (i >= 100) for i in range(500)]
    content = "text,label\n" + "\n".join(lines)
    with pytest.raises(UserError, match=r"data.csv, line 102: has 3 fields.* 400 of 500"):
        project.ingest("data.csv", content)
    assert len(project.ingest("data.csv", content, max_rejects=0.9)) == 100
    assert project.rows("select count(*), min(line), min(raw) from rejects") == [
        (400, 102, "t100,a,extra")
    ]


def test_a_last_record_with_a_line_break_and_no_line_end_is_intact(project):
    assert project.ingest("data.csv", 'label,text\na,"x\ny"\nb,"z\nc,d"') == [
        ("a", "x\ny"),
        ("b", "z\nc,d"),
    ]


def test_a_late_first_quote_is_intact(project):
    rows = project.ingest(
        "data.csv", "text,label\n" + "plain,a\n" * 30_000 + '"one, two\nthree",b\n'
    )
    assert (len(rows), rows[-1]) == (30_001, ("one, two\nthree", "b"))


@pytest.mark.parametrize(
    "texts",
    [
        ['"opens', "plain", '"again', "end"],
        ['"opens', "plain", 'closes"', "end"],
        ['"Title" and more', '"whole"', "end"],
        ['"whole"', "end"],
    ],
)
def test_quotes_in_raw_tsv_are_text(project, texts):
    rows = project.ingest("data.tsv", "text\tlabel\n" + "".join(f"{text}\ta\n" for text in texts))
    assert rows == [(text, "a") for text in texts]


def test_a_stray_quote_in_csv_costs_no_row(project):
    rows = project.ingest("data.csv", 'text,label\n"opens,a\nplain,b\n"Hi" she said,c\n"x, y",d\n')
    assert rows == [('"opens', "a"), ("plain", "b"), ('"Hi" she said', "c"), ("x, y", "d")]


def test_a_record_that_is_cut_off_in_its_quotes_is_not_misread(project):
    rows = project.ingest("data.csv", 'text,label\nfine,a\n"hello, wor', max_rejects=0.5)
    assert rows == [("fine", "a")]
    assert project.rows("select line, raw from rejects") == [(3, '"hello, wor')]


def test_no_header_is_named_and_columns_settles_it(project):
    content = "nice film,pos\nawful,neg\ngreat,pos\n"
    with pytest.raises(UserError, match=r"no header.*`columns`"):
        project.ingest("data.csv", content)
    assert len(project.ingest("data.csv", content, columns=["text", "label"])) == 3


def test_another_encoding_is_named_and_the_option_settles_it(project):
    content = "text\nIŞIK İZMİR\n".encode("cp1254")
    with pytest.raises(UserError, match=r"data.csv is not valid utf-8.*`encoding`"):
        project.ingest("data.csv", content)
    assert project.ingest("data.csv", content, encoding="cp1254") == [("IŞIK İZMİR",)]


def test_two_text_columns_are_ambiguous(project):
    with pytest.raises(UserError, match="two columns named 'text'"):
        project.ingest("data.csv", "text,Text\na,b\n")


def test_odd_names_are_never_sql(tmp_path):
    from project import Project

    project = Project(tmp_path / "it's [a] *folder*" / "year=2026")
    project.write("in/x'); drop table y; --.csv", 'text,"a""b; --",_row,$x\nhi,1,2,3\n')
    project.configure(sources={"data": "in/*.csv"}).ingest()
    assert project.pipeline.sql("from data").to_pylist() == [
        {
            "text": "hi",
            'a"b; --': 1,
            "_row_input": 2,
            "$x": 3,
            "_file": "in/x'); drop table y; --.csv",
            "_row": 1,
        }
    ]


@pytest.mark.parametrize("seed", range(12))
def test_random_tables_round_trip(project, seed):
    rng = random.Random(seed)
    pieces = [
        '"',
        '""',
        ",",
        ";",
        "\t",
        "\n",
        "\r\n",
        " ",
        "'",
        "\\",
        "#",
        "ป่า",
        "バス",
        "İ",
        "word",
    ]
    rows = [
        tuple("".join(rng.choices(pieces, k=rng.randint(0, 5))) + "x" for _ in range(3))
        for _ in range(rng.randint(1, 300))
    ]
    project.write_csv(
        "data.csv",
        "text,label,note",
        rows,
        delimiter=",;\t"[seed % 3],
        quoting=(csv.QUOTE_MINIMAL, csv.QUOTE_ALL)[seed % 2],
        lineterminator=rng.choice(["\n", "\r\n"]),
    )
    project.configure(sources={"data": "data.csv"}).ingest()
    assert project.records() == rows


@pytest.mark.parametrize("seed", range(6))
def test_the_fast_and_the_careful_reader_agree_on_dirty_files(project, monkeypatch, seed):
    rng = random.Random(seed)
    dirt = ['"open,a', 'say "hi",b', "x,y,z", "", ",", "text,label", '"a\nb",c', "lone", '"",""']
    lines = [rng.choice(dirt) if rng.random() < 0.03 else f'"t, {i}",a' for i in range(600)]
    content = "text,label\n" + rng.choice(["\n", "\r\n"]).join(lines)
    monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", 200)

    def read(name):
        records = project.ingest(name, content, max_rejects=0.5)
        return records, project.rows("select line, reason, raw from rejects order by line")

    fast = read("a.csv")
    shutil.rmtree(project.warehouse)
    monkeypatch.setattr(delimited, "_BLOCK_CHARACTERS", 1 << 20)
    monkeypatch.setattr(delimited, "parse_clean", lambda *_: None)
    assert fast == read("a.csv")


def test_two_stray_quotes_do_not_swallow_the_rows_between_them(project):
    content = 'text,label\n"open,x\n' + "plain,y\n" * 50 + 'a screen of 15",z\nok,w\n'
    with pytest.raises(UserError, match=r"line 2: a quote spans 52 lines.*`quote"):
        project.ingest("data.csv", content)
    assert len(project.ingest("data.csv", content, quote="")) == 53
    assert len(project.ingest("data.csv", content, quote='"')) == 2


def test_many_empty_rows_do_not_hide_the_table(project):
    assert project.ingest("data.csv", ",,\n" * 250 + "text,label\na,b\n") == [("a", "b")]


@pytest.mark.parametrize(
    "content",
    [
        "text\nfine\nlabel, text\nok\n",
        "text;stars\nfine;1\ngreat, text, label, wow;2\nok;3\n",
        "name,kind\r\r\na,b\r\r\nc,text\r\r\nd,e\r\r\n",
        "comment\n\nfoo\n\nLabel\n\nbar\n",
    ],
)
def test_a_record_that_names_a_column_is_not_the_header(project, content):
    assert len(project.ingest("data.csv", content)) == 3


@pytest.mark.parametrize("header", [" Text ,LABEL", '\ufeff"text","label"', "text,label,"])
def test_the_header_of_a_joined_file_is_no_record(project, header):
    assert project.ingest("a.csv", f"text,label\na,x\n{header}\nb,y\n") == [("a", "x"), ("b", "y")]


@pytest.mark.parametrize("header", ["text,İçerik", "text,ΤΥΠΟΣ"])
def test_a_header_comes_again_in_any_script(project, header):
    assert project.ingest("a.csv", f"{header}\na,x\n{header}\nb,y\n") == [("a", "x"), ("b", "y")]


def test_a_joined_file_with_its_columns_in_another_order_is_refused(project):
    with pytest.raises(UserError, match=r"a.csv, line 3: .*another order"):
        project.ingest("a.csv", "text,label\na,x\nlabel,text\ny,b\n")


@pytest.mark.parametrize("delimiter", "\t|")
def test_a_txt_file_that_names_the_columns_is_a_table(project, delimiter):
    assert project.ingest("a.txt", "text|label\na|x\n".replace("|", delimiter)) == [("a", "x")]
