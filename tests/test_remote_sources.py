import gzip
import os

import pytest
import stores
from project import stages

from textmill import UserError
from textmill.cli.main import main
from textmill.errors import PassingError
from textmill.extras import MODULES


def downloads(s3):
    found = [path for method, path in s3.requests if method == "GET" and path.count("/") > 1]
    s3.requests.clear()
    return sorted({path.split("/", 2)[2] for path in found})


@pytest.fixture
def web():
    with stores.web() as server:
        yield server


def test_a_listing_of_over_a_thousand_objects_downloads_only_what_changed(project, s3, bucket):
    for number in range(1100):
        name = f"in/{number:04}.{'csv' if number % 100 == 99 else 'log'}"
        bucket.put(name, f"text\nrow {number}\n".encode())
    pipeline = project.configure(sources={"data": f"{bucket.url}/in/*.csv"})
    assert "11 new files" in pipeline.plan()[0].reason and not downloads(s3)
    pipeline.ingest()
    assert project.records()[-1] == ("row 1099",) and len(downloads(s3)) == 11
    assert pipeline.ingest() == [] and not downloads(s3)
    bucket.put("in/1099.csv", b"text\nrow 1099\nmore\n")
    bucket.put("in/new.csv", b"text\nnew\n")
    pipeline.ingest()
    assert downloads(s3) == ["in/1099.csv", "in/new.csv"]
    assert project.records()[-3:] == [("row 1099",), ("more",), ("new",)]


def test_objects_follow_the_rules_of_files(project, bucket):
    bucket.put("in/a [1].csv", b"text\none\ntwo\nthree\n")
    bucket.put("in/deep/b.csv.gz", gzip.compress(b"text\nfour\n"))
    bucket.put("in/_SUCCESS", b"")
    bucket.put("in/", b"")
    bucket.put("in/.staging/c.csv", b"text\nhalf written\n")
    bucket.put("inner/other.csv", b"text\nnot ours\n")
    pipeline = project.configure(sources={"data": f"{bucket.url}/in"})
    pipeline.ingest()
    bucket.files.delete_object(bucket.name, "in/a [1].csv")
    bucket.put("in/renamed.csv", b"text\none\ntwo\nthree\n")
    pipeline.ingest()
    assert project.records() == [("four",), ("one",), ("two",), ("three",)]
    bucket.put("in/renamed.csv", b"text\nother\n")
    with pytest.raises(UserError, match="mode: append"):
        pipeline.ingest()


def test_a_store_that_refuses_is_an_error_and_a_mirror_keeps_its_rows(project, s3, bucket):
    bucket.put("a.csv", b"text\none\n")
    for path in ("", "/*.csv", "/a.csv"):
        s3.refusing = lambda *_: False
        pipeline = project.configure(
            sources={"data": {"path": bucket.url + path, "mode": "mirror"}}
        )
        pipeline.ingest()
        s3.refusing = lambda *_: True
        with pytest.raises(UserError, match="PermissionError"):
            pipeline.ingest()
        assert project.records() == [("one",)]


def test_a_web_file_is_downloaded_again_only_if_its_tag_changes(project, web):
    web.files["a.csv"] = b"text\none\n"
    pipeline = project.configure(sources={"data": f"{web.url}/a.csv?format=csv"})
    assert stages(pipeline.ingest()) == ["ingest"] and pipeline.ingest() == []
    web.files["a.csv"] += b"two\n"
    pipeline.ingest()
    assert (project.records(), web.downloads) == ([("one",), ("two",)], ["a.csv"] * 2)


def test_a_web_file_with_no_tag_is_compared_by_content(project, web):
    web.files["a.csv"], web.tags = b"text\none\ntwo\nsix\n", False
    pipeline = project.configure(sources={"data": f"{web.url}/a.csv"})
    pipeline.ingest()
    assert pipeline.ingest()[0].outcome.summary == "nothing stored"
    web.files["a.csv"] = b"text\none\ntwo\nten\n"
    pipeline.ingest()
    assert project.records()[-1] == ("ten",)


@pytest.mark.parametrize(
    ("status", "error"), [(403, UserError), (404, UserError), (503, PassingError)]
)
def test_a_web_servers_refusal_is_named(project, web, status, error):
    web.status = status
    with pytest.raises(error, match=f"HTTP status {status}"):
        project.configure(sources={"data": f"{web.url}/a.csv"}).ingest()


def test_googles_objects_are_downloaded_once(project, web):
    environment = os.environ | {
        "STORAGE_EMULATOR_HOST": web.url,
        # With these, gcsfs calls no other address.
        "FSSPEC_GS_TOKEN": "anon",
        "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",
    }
    project.configure(sources={"data": "gs://b/*.csv"})
    for name in ("a.csv", "b.csv"):
        web.files[name] = f"text\n{name}\n".encode()
        result = project.command("ingest", env=environment)
        assert result.returncode == 0, result.stderr
    assert (project.records(), web.downloads) == ([("a.csv",), ("b.csv",)], ["a.csv", "b.csv"])


def test_an_unknown_scheme_and_a_missing_extra_are_named(project, monkeypatch):
    with pytest.raises(UserError, match="not ftp://"):
        project.configure(sources={"data": "ftp://127.0.0.1/a.csv"}).ingest()
    monkeypatch.setitem(MODULES, "s3", "not_installed")
    with pytest.raises(UserError, match=r"pip install '\.\[s3\]'"):
        project.configure(sources={"data": "s3://b/a.csv"}).ingest()


def test_a_new_path_does_not_drop_the_only_copy(project, bucket):
    for name in ("a.csv", "b.csv", "c.csv"):
        bucket.put(name, f"text\n{name}\n".encode())
    for name in ("a.csv", "b.csv"):
        project.configure(sources={"data": f"{bucket.url}/{name}"}).ingest()
    bucket.files.delete_object(bucket.name, "b.csv")
    with pytest.raises(UserError, match="only copy"):
        project.configure(sources={"data": f"{bucket.url}/c.csv"}).ingest()
    assert project.records() == [("b.csv",)]


def test_a_database_whose_log_was_uploaded_too_is_refused(project, bucket):
    bucket.put("a.sqlite", b"x")
    bucket.put("a.sqlite-wal", b"x")
    with pytest.raises(UserError, match="log beside it"):
        project.configure(sources={"data": bucket.url}).ingest()


def test_a_links_token_is_neither_stored_nor_written_by_init(project, web, monkeypatch, capsys):
    web.files["secret.csv"] = b"text\none\n"
    monkeypatch.setenv("TOKEN", "secret")
    project.configure(sources={"data": web.url + "/a/${TOKEN}.csv"}).ingest()
    assert project.column("select _file from data") == [f"{web.url}/a/….csv"]
    assert (
        main(["init", f"{web.url}/a.csv?token=secret", "-o", str(project.folder / "b.yaml")]) == 2
    )
    assert "=secret" not in str(capsys.readouterr())
