import signal
import subprocess
import sys
import time
from importlib import metadata

import pytest
import servers
import tiny
from project import Project

from textmill import UserError
from textmill.tasks.score.shards import Shard, score_shard
from textmill.tasks.score.work import Pending
from textmill.warehouse import sharing

ROWS = tiny.labelled_rows(4400)[1400:]
TABLE = "select * exclude (scored_at) from predictions order by _file, _row"
# Each worker notes the models that it loads, and one of them dies in its second shard.
PRELOAD = """
import os, signal
from pathlib import Path
from textmill.tasks.score.work import Computer

def dask_setup(worker):
    load, write, written = Computer.__init__, Computer.write, []

    def noted(*arguments):
        with Path("loads").open("a") as loads:
            print(worker.name, file=loads)
        load(*arguments)

    def fatal(*arguments):
        written.append(write(*arguments))
        if worker.name == "doomed" and len(written) == 2:
            os.kill(os.getpid(), signal.SIGKILL)
        return written[-1]

    Computer.__init__, Computer.write = noted, fatal
"""


@pytest.fixture
def expected(trained, tmp_path):
    trained.write_csv("inbox/2.csv", "text,truth", ROWS)
    local = trained.copy_to(tmp_path / "local")
    local.pipeline.score()
    return local.rows(TABLE)


@pytest.mark.slow
def test_a_cluster_gives_the_local_table_although_a_worker_is_killed(trained, expected, tmp_path):
    (tmp_path / "noting.py").write_text(PRELOAD)
    options = ["--no-nanny", "--preload", "noting.py"]
    with servers.dask(dict.fromkeys(("doomed", "steady"), options), cwd=tmp_path) as (
        address,
        workers,
    ):
        trained.configure(score={"from": "inbox", "cluster": address}).score()
        assert workers["doomed"].poll() == -signal.SIGKILL
        assert trained.rows(TABLE) == expected and trained.computed() == len(ROWS)
        trained.write_csv("inbox/3.csv", "text,truth", tiny.labelled_rows(600, seed=8))
        trained.pipeline.score()
    assert sorted((tmp_path / "loads").read_text().split()) == ["doomed", "steady"]


@pytest.mark.slow
def test_a_local_cluster_runs_from_a_plain_script_and_stays_on_loopback(trained, expected):
    trained.configure(score={"from": "inbox", "cluster": {"workers": 2}})
    script = trained.write(
        "night.py",
        f"import textmill\nprint('once')\ntextmill.Pipeline.load({str(trained.file)!r}).score()",
    )
    with servers.process_group([sys.executable, script], stdout=subprocess.PIPE, text=True) as run:
        listening = set()
        while run.poll() is None:
            listening |= servers.listening(run.pid)
            time.sleep(0.2)
        assert (run.returncode, run.stdout.read(), listening) == (0, "once\n", {"127.0.0.1"})
    assert trained.rows(TABLE) == expected


def test_a_worker_refuses_a_warehouse_that_it_cannot_see_or_lock(tmp_path):
    pending = Pending(tmp_path / "texts.parquet", 1, "")
    shard = Shard(metadata.version("textmill"), tmp_path, None, pending, range(1))
    with pytest.raises(UserError, match="Mount the warehouse at the same path"):
        score_shard(shard)
    pending.path.touch()
    with pytest.raises(UserError, match="does not see this run's lock"):
        score_shard(shard)


@pytest.mark.parametrize(
    ("mount", "refused"),
    [
        ("nfs4 rw,vers=4.2,local_lock=none", False),
        ("nfs rw,vers=3,nolock,local_lock=all", True),
        ("cifs rw,nobrl", True),
        ("fuse.s3fs rw", True),
    ],
)
def test_a_mount_whose_locks_stay_on_one_machine_is_refused(tmp_path, monkeypatch, mount, refused):
    project = Project(tmp_path / "my data")
    point = str(project.folder).replace(" ", "\\040")
    monkeypatch.setattr(
        sharing, "MOUNTS", project.write("mounts", f"a / ext4 rw 0 0\nb {point} {mount} 0 0\n")
    )
    if refused:
        with pytest.raises(UserError, match="other machines do not see its locks"):
            project.ingest("a.csv", "text\none\n")
        monkeypatch.setenv(sharing.ONE_MACHINE, "1")
    assert project.ingest("a.csv", "text\none\n") == [("one",)]


def test_locks_that_lock_nothing_are_refused(project, monkeypatch):
    monkeypatch.setattr("fcntl.flock", lambda *_: None)
    with pytest.raises(UserError, match="can be taken again"):
        project.ingest("a.csv", "text\none\n")


@pytest.mark.parametrize("address", ["tcp://127.0.0.1:abc", "tls://127.0.0.1:{}"])
def test_an_address_that_cannot_work_is_named(scored, address):
    scored.write("inbox/2.csv", "id,text\n99,win\n")
    with pytest.raises(UserError, match="Cannot connect"):
        scored.configure(
            score={"from": "inbox", "cluster": address.format(servers.free_port())}
        ).score()
