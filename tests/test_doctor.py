import pytest
import torch

from textmill.cli.main import main
from textmill.models.gpu import Gpu, visible_gpus

pytestmark = pytest.mark.skipif(bool(visible_gpus()), reason="these describe a machine with no GPU")


def test_a_cpu_machine_is_healthy(scored, textmill):
    status, printed, _ = textmill("doctor", scored)
    topics = [line.split()[0] for line in printed.splitlines()]
    assert status == 0 and {"cpu", "gpus", "torch", "onnx", "prefect", "warehouse"} <= set(topics)


def test_a_gpu_with_cpu_builds_is_explained(monkeypatch, capsys):
    monkeypatch.setattr("textmill.tasks.doctor.visible_gpus", lambda: [Gpu("H100")])
    monkeypatch.setattr(torch.version, "cuda", None)
    assert main(["doctor"]) == 1
    printed = capsys.readouterr().out
    assert "PyTorch has no CUDA" in printed and "make install-gpu" in printed


def test_a_pipeline_that_needs_a_gpu_is_explained(scored, textmill):
    scored.configure(score={"from": "inbox", "device": "cuda"})
    status, printed, _ = textmill("doctor", scored)
    assert status == 1 and "this machine cannot score" in printed
