"""Warehouses that earlier formats wrote. `python tests/test_stored.py` stores the current one."""

import json
import tempfile
import zipfile
from pathlib import Path

import pytest
import tiny
from project import Project, stages
from pydantic_core import to_json

from textmill.fingerprint import fingerprint
from textmill.warehouse.manifest import FORMAT_VERSION

STORED = Path(__file__).parent / "stored"
# These have the paths of the machine, or can be made again.
LEFT_OUT = {"cache", "catalog.duckdb", "catalog.stamp", "encoder", "locks"}


def contents(project, view, columns):
    listed = ", ".join(f'"{name}"' for name in columns)
    table = project.pipeline.sql(f"select {listed} from {view} order by all")
    return fingerprint(json.loads(to_json(table.to_pylist())))


@pytest.mark.parametrize("number", range(1, FORMAT_VERSION + 1))
def test_a_stored_warehouse_opens_whole(tmp_path, number):
    with zipfile.ZipFile(STORED / f"format-{number}.zip") as archive:
        archive.extractall(tmp_path)
    project = Project(tmp_path)
    for view, (columns, digest) in json.loads((tmp_path / "views.json").read_text()).items():
        assert contents(project, view, columns) == digest, view
    assert project.pipeline.predict("win a prize")["prediction"].to_pylist() == ["spam"]
    project.write("inbox/new.csv", "id,text\nnew,rain and snow\n")
    assert project.pipeline.evaluate(rows="labelled")["value"][1].as_py() == 480
    assert "score" in stages(project.pipeline.score()) and project.computed() == 1
    project.pipeline.rollback()
    assert project.rows("select distinct model_version from predictions") == [(1,)]
    assert project.computed() == 1
    assert project.pipeline.store.read().format_version == FORMAT_VERSION


def store_current_format(folder):
    project, rows = Project(folder), tiny.labelled_rows(700)
    tiny.save(folder / "encoder", num_hidden_layers=1, max_position_embeddings=32)
    project.write_csv("labelled/1.csv", "text,label", rows[:500])
    project.write_csv("inbox/1.csv", "id,text", [*enumerate(text for text, _ in rows[500:]), "abc"])
    pipeline = project.configure(
        model="encoder",
        sources={"labelled": "labelled/*.csv", "inbox": {"path": "inbox/*.csv", "key": "id"}},
        train={"from": "labelled"},
        score={"from": "inbox", "key": "id"},
    )
    pipeline.run()
    project.write_csv("labelled/2.csv", "text,label", rows[600:])
    pipeline.score()
    pipeline.run()
    pipeline.forget("id = '7'")
    views = {}
    for view in project.column("show tables"):
        columns = [each for each in project.column(f"describe {view}") if each != "path"]
        views[view] = columns, contents(project, view, columns)
    project.write("views.json", json.dumps(views))
    with zipfile.ZipFile(STORED / f"format-{FORMAT_VERSION}.zip", "w", zipfile.ZIP_LZMA) as archive:
        for path in sorted(filter(Path.is_file, folder.rglob("*"))):
            if LEFT_OUT.isdisjoint((name := path.relative_to(folder)).parts):
                archive.write(path, name)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        store_current_format(Path(temporary))
