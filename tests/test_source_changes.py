import errno
import os
import random
import time
from itertools import permutations

import pytest
from project import Project

from textmill import UserError


def rows(*numbers):
    return "id,text\n" + "".join(f"{number},row {number}\n" for number in numbers)


def ingest(project, **options):
    project.configure(sources={"data": {"path": "in/*.csv", **options}}).ingest()
    return sorted(project.column("select id::int from data"))


def test_an_edited_file_replaces_its_own_rows(project):
    project.write("in/a.csv", rows(1, 2, 3))
    project.write("in/b.csv", rows(4))
    ingest(project)
    project.write("in/a.csv", rows(1, 2, 5))
    assert ingest(project) == [1, 2, 4, 5]
    assert project.pipeline.ingest() == []


def test_a_file_that_disappears_keeps_its_rows_and_a_renamed_one_is_recognized(project):
    gone, moved = project.write("in/a.csv", rows(1)), project.write("in/today.csv", rows(2))
    ingest(project)
    gone.unlink()
    moved.rename(moved.with_name("yesterday.csv"))
    project.write("in/today.csv", rows(3))
    ingest(project)
    assert project.rows("select id, _file from data order by id") == [
        (1, "in/a.csv"),
        (2, "in/yesterday.csv"),
        (3, "in/today.csv"),
    ]


@pytest.mark.parametrize("replacement", [rows(4, 5, 6), rows(), ""])
def test_an_export_saved_over_the_last_stops_and_asks(project, replacement):
    project.write("in/a.csv", rows(1, 2, 3))
    ingest(project)
    project.write("in/a.csv", replacement)
    with pytest.raises(UserError, match=r"lacks 3 of the 3 rows.*mode: append.*mode: mirror"):
        ingest(project)
    assert project.value("select count(*) from data") == 3


def test_append_adds_each_export_and_doubles_no_overlap(project):
    for export in [(1, 2, 3), (4, 5, 6), (4, 5, 6, 7), (5, 6, 7, 8), (1, 2, 3)]:
        project.write("in/a.csv", rows(*export))
        found = ingest(project, mode="append")
    assert found == [1, 2, 3, 4, 5, 6, 7, 8]


def test_append_keeps_a_text_that_recurs_in_a_fresh_export(project):
    for export in ["text\nthanks\na\nb\n", "text\nthanks\nc\nd\n"]:
        found = project.ingest("a.csv", export, mode="append")
    assert found.count(("thanks",)) == 2


def test_mirror_is_exactly_the_files_but_survives_a_missing_folder(project):
    first = project.write("in/a.csv", rows(1))
    project.write("in/b.csv", rows(2))
    ingest(project, mode="mirror")
    first.unlink()
    project.write("in/b.csv", rows(3))
    assert ingest(project, mode="mirror") == [3]
    first.parent.rename(project.folder / "unmounted")
    with pytest.raises(UserError, match="has no file"):
        ingest(project, mode="mirror")


def test_a_new_path_drops_only_rows_that_are_still_on_disk(project):
    project.ingest("a.csv", rows(1))
    assert project.ingest("b.csv", rows(2)) == [(2, "row 2")]
    (project.folder / "b.csv").unlink()
    with pytest.raises(UserError, match=r"only copy of b.csv"):
        project.ingest("c.csv", rows(3))


def test_with_a_key_the_last_record_wins(project):
    project.write("in/b.csv", "id,text\n1,second\n2,old\n2,new\n,no key\n,no key either\n")
    project.write("in/a.csv", "id,text\n1,first\n")
    pipeline = project.configure(sources={"data": {"path": "in/*.csv", "key": "id"}})
    assert "2 overridden" in pipeline.ingest()[0].outcome.summary
    assert sorted(project.column("select text from data")) == [
        "new",
        "no key",
        "no key either",
        "second",
    ]
    project.write("in/0.csv", "id,text\n1,later night\n")
    pipeline.ingest()
    assert project.column("select text from data where id = '1'") == ["later night"]


def test_nightly_files_give_the_same_table_in_any_order(tmp_path):
    files = {
        "a": "id,text\n7,x\n",
        "b": "TEXT,Id\ny,007\n",
        "c": "id,text\nA7,z\n",
        "d": "id,text\n",
    }
    for number, order in enumerate(list(permutations(files))[::5]):
        project = Project(tmp_path / str(number))
        for name in order:
            project.write(f"in/{name}.csv", files[name])
            project.configure(sources={"data": "in/*.csv"}).ingest()
        assert project.rows("select id, text from data order by text") == [
            ("7", "x"),
            ("007", "y"),
            ("A7", "z"),
        ]


def test_a_file_without_the_text_column_is_refused(project):
    project.write("in/a.csv", rows(1))
    ingest(project)
    project.write("in/b.csv", "id,body\n2,hello\n")
    with pytest.raises(UserError, match=r"b.csv has no column 'text'"):
        ingest(project)


def test_a_file_that_was_still_being_written_is_whole_after_the_next_run(project):
    whole = rows(1, 2, 3)
    project.ingest("a.csv", whole[:14])
    assert project.ingest("a.csv", whole) == [(n, f"row {n}") for n in (1, 2, 3)]


def test_new_content_with_the_same_size_and_time_is_noticed(project):
    path = project.write("in/a.csv", rows(1, 2, 3))
    time.sleep(2.1)  # Until then, a file is hashed on every run anyway.
    ingest(project)
    before = path.stat()
    path.write_text(rows(1, 2, 4))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert ingest(project) == [1, 2, 4]


def test_rejects_follow_their_file(project):
    assert len(project.ingest("a.csv", rows(1, 2, 3) + "4,a,b\n", max_rejects=0.5)) == 3
    assert project.value("select count(*) from rejects") == 1
    assert len(project.ingest("a.csv", rows(1, 2, 3, 4))) == 4
    assert project.value("select count(*) from rejects") == 0


@pytest.mark.parametrize("seed", range(3))
def test_a_mirror_matches_its_files_after_any_changes(project, seed):
    rng, files = random.Random(seed), {"keep": [0]}
    for _ in range(8):
        for _ in range(rng.randint(1, 3)):
            name, other = rng.sample("abcd", 2)
            action = rng.choice(["write", "write", "delete", "rename", "copy"])
            if action == "write" or name not in files:
                files[name] = rng.choices(range(9), k=rng.randint(0, 4))
            elif action == "delete":
                del files[name]
            else:
                files[other] = files.pop(name) if action == "rename" else files[name]
        for path in project.folder.glob("in/*"):
            path.unlink()
        for name, numbers in files.items():
            project.write(f"in/{name}.csv", rows(*numbers))
        ingest(project, mode="mirror")
        expected = sorted((f"in/{name}.csv", n) for name, numbers in files.items() for n in numbers)
        assert sorted(project.rows("select _file, id from data")) == expected


def test_a_log_that_grew_and_was_then_renamed_is_stored_once(project):
    log = project.write("in/today.csv", rows(1, 2))
    ingest(project)
    log.unlink()
    project.write("in/monday.csv", rows(1, 2, 3))
    project.write("in/today.csv", rows(4))
    assert ingest(project) == [1, 2, 3, 4]


def test_a_record_that_is_only_read_again_does_not_override_its_correction(project):
    project.write("in/a.csv", rows(1, 2))
    ingest(project, key="id")
    project.write("in/b.csv", "id,text\n1,corrected\n")
    ingest(project, key="id")
    project.write("in/a.csv", rows(1, 2, 3))
    ingest(project, key="id")
    assert project.column("select text from data where id = '1'") == ["corrected"]


def test_a_renamed_source_keeps_the_rows_of_files_that_are_gone(project):
    project.write("in/a.csv", rows(1))
    ingest(project)
    (project.folder / "in/a.csv").unlink()
    project.configure(sources={"renamed": "in/*.csv"}).ingest()
    assert project.column("select id from renamed") == [1]


@pytest.mark.parametrize("path", ["in", "./in/", "in/**/*.csv", "*/x/*.csv"])
def test_a_mirror_keeps_its_rows_when_its_folder_is_missing(project, path):
    project.write("in/x/a.csv", rows(1))
    ingest(project, path=path, mode="mirror")
    (project.folder / "in").rename(project.folder / ".unmounted")
    with pytest.raises(UserError, match="has no file"):
        ingest(project, path=path, mode="mirror")
    assert project.column("select id from data") == [1]


@pytest.mark.parametrize("fault", ["Permission denied", "No such file"])
def test_a_mirror_keeps_the_rows_of_a_folder_that_it_cannot_read(project, monkeypatch, fault):
    project.write("in/a/1.csv", rows(1))
    disk, link, scandir = project.write("disk/2.csv", rows(2)).parent, "in/b", os.scandir
    (project.folder / link).symlink_to(disk)
    assert ingest(project, path="in/*/*.csv", mode="mirror") == [1, 2]

    def refusing(path):
        # Permissions do not hold for root.
        if str(path).endswith(link):
            raise PermissionError(errno.EACCES, fault, path)
        return scandir(path)

    with monkeypatch.context() as patch, pytest.raises(UserError, match=f"in/b of 'data': {fault}"):
        if fault == "Permission denied":
            patch.setattr(os, "scandir", refusing)
        else:
            disk.rename(project.folder / "unmounted")
        ingest(project, path="in/*/*.csv", mode="mirror")
    (project.folder / link).unlink()
    assert ingest(project, path="in/*/*.csv", mode="mirror") == [1]
