"""Runs the docs' pipeline files, with a tiny model, made-up files, and servers on loopback."""

import gzip
import json
import re
import shutil
import tarfile
import zipfile

import pytest
import servers
import stores
import tiny
import yaml
from pages import BLOCKS, ROOT
from project import Project

ROWS = [(text, label.replace("spam", "fraud")) for text, label in tiny.labelled_rows(400)]
NEW = list(enumerate(text for text, _ in tiny.labelled_rows(30, seed=1)))
# What a part of a file is added to.
REST = {
    "sources": {
        "labelled": "labels/*.csv",
        "inbox": "inbox/*.csv",
        "typed": "places.csv",
        "known": "places.csv",
    },
    "train": {"from": "labelled"},
    "score": {"from": "inbox"},
}


def write_files(project):
    project.write_csv("labels/1.csv", "text,label", ROWS)
    project.write_csv("inbox/1.csv", "id,text", NEW)
    project.write_csv("places.csv", "id,text,city", [(*row, row[0] % 2) for row in NEW])
    project.write("logs/1.csv.gz", gzip.compress(b"text\nwe win\n"))
    with zipfile.ZipFile(project.folder / "data.zip", "w") as archive:
        archive.writestr("data/train.jsonl", json.dumps({"text": "we win"}))
    with tarfile.open(project.folder / "aclImdb.tar.gz", "w:gz") as archive:
        archive.add(project.write("review.txt", "we win"), "aclImdb/train/pos/1.txt")


def write_reviews(project):
    rated = [(text, 5 if label == "ham" else 1) for text, label in ROWS]
    project.write_csv("data/reviews.csv", "comment,point", rated)
    project.write("inbox/1.csv", "id;comment\n1;çok güzel\n".encode("cp1254"))


@pytest.fixture
def local(encoder, database, bucket, receiver, monkeypatch, tmp_path):
    """Gives a block's keys, with each model and server in it replaced by one that is here."""
    monkeypatch.setenv("DATABASE_URL", database.url)
    monkeypatch.setenv("PGPASSWORD", stores.PASSWORD)
    monkeypatch.setenv("ALERT_WEBHOOK", receiver.url)
    database("create schema support", "create table support.tickets as select 1 id, 'win' as text")
    bucket.put("labels/1.csv", "\n".join(map(",".join, [("text", "label"), *ROWS])).encode())
    with servers.dask({"only": ["--no-nanny"]}, cwd=tmp_path) as (scheduler, _):
        stand_ins = {
            r"(sentence-transformers|intfloat)/[\w-]+": str(encoder),
            r"s3://[\w-]+": bucket.url,
            r"tcp://\S+": scheduler,
        }

        def keys(block):
            for pattern, stand_in in stand_ins.items():
                block = re.sub(pattern, stand_in, block)
            assert all(
                each in (bucket.url, scheduler) for each in re.findall(r"\w+://[\w.:-]+", block)
            )
            return yaml.safe_load(block)

        yield keys


@pytest.mark.slow
def test_each_pipeline_file_in_the_docs_runs(project, encoder, local, tmp_path, subtests):
    write_files(project)
    project.configure(model=encoder, **REST).train()
    for place, block in enumerate(BLOCKS):
        with subtests.test(block):
            keys = local(block)
            if "name" in keys:
                trying = Project(tmp_path / str(place))
                if keys["name"] == "support":
                    shutil.copytree(
                        ROOT / "examples/demo",
                        trying.folder,
                        dirs_exist_ok=True,
                        ignore=shutil.ignore_patterns("warehouse"),
                    )
                else:
                    write_reviews(trying)
            else:
                trying = project.copy_to(tmp_path / str(place))
                keys["sources"] = REST["sources"] | keys.get("sources", {})
                if "match" in keys.get("score", {}):
                    keys |= {"task": "embed", "train": None}
                # Only a new version faces these.
                if "promote" in keys:
                    shutil.rmtree(trying.warehouse)
            pipeline = trying.configure(**keys)
            pipeline.run()
            status = pipeline.status()
            assert status.predictions and all(status.sources.values()) and pipeline.plan() == []
