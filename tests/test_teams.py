"""Training in several processes, on gloo, and from a job folder."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import core
import pytest
import servers
import tiny
import torch
from project import stages

from textmill import TextmillError, UserError
from textmill.cli.main import main
from textmill.spec.training import Train
from textmill.tasks.train.checkpoint import Checkpoint
from textmill.tasks.train.devices import count_processes
from textmill.tasks.train.member import joined, torchrun_team

# A GPU machine may have none of these.
BARE = "import sys; sys.modules.update(dict.fromkeys(['prefect', 'duckdb', 'onnxruntime']))"
DYING = """
import os
from textmill.tasks.train.checkpoint import Checkpoint

def dying(checkpoint, network, optimizer, state, save=Checkpoint.save_if_due):
    checkpoint._due = 0 if state.step == 20 else checkpoint._due
    save(checkpoint, network, optimizer, state)
    if state.step == 22:
        os.kill(os.getpid(), 9)

Checkpoint.save_if_due = dying
"""
ROWS = tiny.labelled_rows(260)


@pytest.fixture(scope="module")
def steady(tmp_path_factory):
    """With dropout, processes would draw other masks than one does."""
    return tiny.save(tmp_path_factory.mktemp("steady"), hidden_dropout_prob=0.0)


def histories(folder, out, team=None):
    """Of each task. Batches of 53 end each epoch with one row, which leaves a process idle."""
    found = {}
    for task in core.TASKS:
        learner = core.tiny_learner(Path(folder), task, steps=8, evaluate_every=2, batch_size=53)
        learner.team = team or learner.team
        found[task] = core.trainer(learner).fit(Checkpoint(Path(out, "c"))).history
    return found


def torchrun(*arguments, machines=2, **options):
    """As on several machines, with an agent for each."""
    line = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nnodes",
        machines,
        "--nproc-per-node",
        1,
    ]
    line += ["--master-addr", "127.0.0.1", "--master-port", servers.free_port()]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    with ExitStack() as stack:
        agents = [
            stack.enter_context(
                servers.process_group(
                    list(map(str, [*line, "--node-rank", rank, *arguments])),
                    env=environment,
                    **options,
                )
            )
            for rank in range(machines)
        ]
        assert [each.wait(240) for each in agents] == [0] * machines


@pytest.mark.slow
def test_two_machines_under_torchrun_have_the_loss_curve_of_one_for_every_task(steady, tmp_path):
    torchrun(__file__, steady, tmp_path)
    together = json.loads((tmp_path / "histories.json").read_text())
    for task, alone in histories(steady, tmp_path).items():
        assert together[task] == [pytest.approx(each, abs=2e-4, nan_ok=True) for each in alone], (
            task
        )


@pytest.fixture
def labelled(project, steady):
    project.write_csv("labelled/1.csv", "text,label", ROWS)
    train = {"from": "labelled", "epochs": 3, "device": "cpu"}
    project.configure(
        model=steady,
        sources={"labelled": "labelled/*.csv"},
        train=train,
        export={"fidelity": "exact"},
    )
    return project


def curve(folder):
    return json.loads((folder / "trained/result.json").read_text())["trained"]["history"]


@pytest.mark.slow
def test_two_devices_resume_to_the_loss_curve_of_one(labelled, tmp_path, monkeypatch, capsys):
    labelled.pipeline.export_job(tmp_path / "job")
    assert main(["job", "run", str(tmp_path / "job")]) == 0
    pipeline = labelled.configure(
        train={"from": "labelled", "epochs": 3, "device": "cpu", "devices": 2}
    )
    with monkeypatch.context() as patch, pytest.raises(TextmillError, match="status -9"):
        patch.setenv("PYTHONPATH", str(labelled.write("site/sitecustomize.py", DYING).parent), ":")
        pipeline.train()
    pipeline.train()
    assert "on 2 cpu devices" in (log := capsys.readouterr().err) and "resuming at step 20" in log
    losses = labelled.column(
        "select value from training_log where metric = 'train_loss' order by step"
    )
    assert losses == pytest.approx(
        [each["train_loss"] for each in curve(tmp_path / "job")[1:]], abs=1e-4
    )


@pytest.mark.slow
def test_a_job_trains_on_a_bare_machine_and_faces_promotion(labelled, steady, tmp_path):
    base = shutil.copytree(steady, tmp_path / "base")
    pipeline = labelled.configure(model=base, promote={"at_least": 1.5})
    pipeline.export_job(tmp_path / "job")
    with pytest.raises(UserError, match="already there"):
        pipeline.export_job(tmp_path / "job")
    with pytest.raises(UserError, match="has finished"):
        pipeline.import_job(tmp_path / "job")
    job = (tmp_path / "job").rename(tmp_path / "elsewhere")
    (tmp_path / "base").rename(tmp_path / "hidden")
    (job / "trained/snapshots/9").mkdir(parents=True)
    (job / "trained/job.txt").write_text("an earlier job's")
    script = f"{BARE}\nfrom textmill.cli.main import main\nsys.exit(main())"
    subprocess.run([sys.executable, "-c", script, "job", "run", job], check=True)
    assert not (job / "trained/snapshots").exists()
    (tmp_path / "hidden").rename(tmp_path / "base")
    # Labels go on coming while the job is away.
    labelled.write_csv("labelled/2.csv", "text,label", tiny.labelled_rows(9, seed=3))
    labelled.pipeline.ingest()
    weights = job / "trained/model/model.safetensors"
    whole = weights.read_bytes()
    weights.write_bytes(whole[:-9])
    with pytest.raises(UserError, match="missing or damaged"):
        pipeline.import_job(job)
    weights.write_bytes(whole)
    labelled.configure(max_length=20)
    with pytest.raises(UserError, match="settings have changed"):
        pipeline.import_job(job)
    labelled.configure(max_length=None)
    assert (
        stages(pipeline.import_job(job)) == ["export", "promote"] and pipeline.import_job(job) == []
    )
    assert labelled.rows("select live, verdict, trained_because from models") == [
        (False, "refused", "a job was imported")
    ]
    assert (
        labelled.value("select value from metrics where split = 'test' and metric = 'accuracy'")
        > 0.9
    )


def test_more_gpus_than_there_are_is_an_error_for_cuda_only():
    wanted = {"from": "x", "devices": 64}
    assert count_processes(Train(**wanted)) == max(1, torch.cuda.device_count())
    with pytest.raises(UserError, match="needs 64 CUDA devices"):
        count_processes(Train(**wanted, device="cuda"))


if __name__ == "__main__":
    with joined(team := torchrun_team(), "cpu"):
        found = histories(*sys.argv[1:], team)
    if team.leads:
        Path(sys.argv[2], "histories.json").write_text(json.dumps(found))
