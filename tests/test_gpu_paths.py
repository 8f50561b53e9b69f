"""The code for GPUs, as far as a CPU can run it. The CPU stands in for the device."""

import inspect
import subprocess
import sys
from pathlib import Path

import core
import numpy as np
import pytest
import tiny
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from textmill import UserError
from textmill.models import choice, gpu, packed
from textmill.models.folder import FP32, ON_GPU
from textmill.models.network import Network
from textmill.models.scorer import Scorer
from textmill.models.torch_engine import TorchEngine
from textmill.tasks.train.checkpoint import Checkpoint
from textmill.tasks.train.optimizer import Optimizer

ROWS = tiny.labelled_rows(2800)[1400:]
VARLEN = inspect.signature(packed.varlen_attn)


def row_by_row(*arguments, **options):
    """What PyTorch's documentation says that `varlen_attn` computes."""
    given = VARLEN.bind(*arguments, **options).arguments
    lengths = np.diff(given["cu_seq_q"].numpy()).tolist()
    assert given["cu_seq_q"].dtype == torch.int32 and given["max_q"] == given["max_k"] == max(
        lengths
    )
    states = (given[name].transpose(0, 1).split(lengths, 1) for name in ("query", "key", "value"))
    attend = torch.nn.functional.scaled_dot_product_attention
    rows = [attend(*each, scale=given["scale"]) for each in zip(*states, strict=True)]
    return torch.cat(rows, 1).transpose(0, 1)


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    monkeypatch.setattr(Network, "on_gpu", True)
    monkeypatch.setattr(packed, "has_flash_attention", lambda _: True)
    monkeypatch.setattr(packed, "varlen_attn", row_by_row)


@pytest.fixture
def with_a_gpu(monkeypatch, as_on_a_gpu):
    monkeypatch.setattr(gpu, "visible_gpus", lambda: [gpu.Gpu("Stand-in", "cpu", gpu.CPU)])


@pytest.fixture(scope="module")
def steady(tmp_path_factory):
    return tiny.save(tmp_path_factory.mktemp("steady"), hidden_dropout_prob=0.0)


@pytest.mark.parametrize("architecture", ["bert", "distilbert", "roberta"])
def test_the_flash_layout_gives_transformers_outputs(tmp_path, as_on_a_gpu, architecture):
    learner = core.tiny_learner(
        tiny.save(tmp_path, architecture, initializer_range=0.3), "classify"
    )
    network, batch = learner.network, learner.job.train.inputs[0].take(np.arange(12))
    expected = network.padded_outputs(batch)
    with network.fast(torch.float32):
        torch.testing.assert_close(network.outputs(batch), expected, atol=1e-5, rtol=1e-4)


class Waits(TorchDispatchMode):
    """Counts the operators at which a host has to wait for its GPU."""

    NAMES = (
        "_local_scalar_dense",
        "nonzero",
        "bincount",
        "masked_select",
        "unique",
        "coalesce",
        "equal",
    )

    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, function, _types, arguments=(), options=None):
        indices = arguments[1] if "index." in str(function) or "index_put" in str(function) else ()
        by_mask = any(each is not None and each.dtype == torch.bool for each in indices)
        if by_mask or any(name in str(function) for name in self.NAMES):
            self.seen.append(str(function))
        return function(*arguments, **(options or {}))


@pytest.mark.parametrize("task", core.TASKS)
def test_a_step_never_waits_for_the_device(encoder, as_on_a_gpu, tmp_path, task):
    run = core.trainer(core.tiny_learner(encoder, task, steps=6, evaluate_every=6))
    waits, during = Waits(), {}
    run.after_step = lambda step: during.update({step: list(waits.seen)})
    with waits:
        run.fit(Checkpoint(tmp_path / "c"))
    assert during[5] == during[1]


def test_fp16_with_loss_scaling_skips_an_overflow_and_learns(encoder, as_on_a_gpu, tmp_path):
    run = core.trainer(core.tiny_learner(encoder, "classify", epochs=3), torch.float16)
    steps = iter([torch.inf])
    weight = run.learner.network.model.get_input_embeddings().weight
    weight.register_hook(lambda gradient: gradient + next(steps, 0))
    state = run.fit(Checkpoint(tmp_path / "c"))
    assert state.history[state.best]["loss"] < state.history[0]["loss"]


def test_divergence_shows_although_losses_are_read_late(encoder, as_on_a_gpu, tmp_path):
    with pytest.raises(UserError, match="diverged"):
        core.trainer(core.tiny_learner(encoder, "tag", learning_rate=1e30)).fit(
            Checkpoint(tmp_path / "c")
        )


@pytest.mark.parametrize("task", ["classify", "embed", "pretrain"])
def test_short_of_memory_a_batch_is_split_with_the_same_result(steady, as_on_a_gpu, tmp_path, task):
    def fit(room):
        run = core.trainer(core.tiny_learner(steady, task, steps=4, evaluate_every=4))

        def run_out(gradient):
            # By now, the later layers have their gradients.
            if gradient.shape[1] > room:
                raise torch.OutOfMemoryError

        def watch(_module, _inputs, output):
            if output.requires_grad:
                output.register_hook(run_out)

        run.learner.network.model.base_model.embeddings.register_forward_hook(watch)
        return run.fit(Checkpoint(tmp_path / "c")).history[-1], run.learner.network.tokens_per_pass

    (whole, _), (split, tokens) = fit(1e9), fit(100)
    assert split == pytest.approx(whole, abs=1e-4) and tokens <= 128
    with pytest.raises(UserError, match="even with one row at a time"):
        fit(1)


def test_a_checkpoint_from_a_cpu_does_not_break_a_gpu_run(encoder, tmp_path, monkeypatch):
    checkpoint = Checkpoint(tmp_path / "c", least_interval=0)
    run = core.trainer(core.tiny_learner(encoder, "classify", steps=2))
    run.fit(checkpoint)
    assert checkpoint.read(Optimizer(run.learner.network, 1.0))
    monkeypatch.setattr(Network, "on_gpu", True)
    assert checkpoint.read(Optimizer(run.learner.network, 1.0)) is None


@pytest.mark.slow
def test_compiled_layers_train_alike_and_are_not_compiled_for_each_batch(steady, tmp_path):
    def fit(**settings):
        learner = core.tiny_learner(steady, "classify", steps=12, evaluate_every=12, **settings)
        return core.trainer(learner).fit(Checkpoint(tmp_path / "c")).history[-1]

    graphs = []

    def backend(graph, _inputs):
        graphs.append(graph)
        return graph

    with torch.compiler.set_stance(force_backend=backend):
        assert fit(compile=True) == pytest.approx(fit(), abs=1e-4)
    assert 0 < len(graphs) <= 6


@pytest.mark.parametrize("name", ON_GPU)
def test_each_gpu_engine_agrees_with_fp32(trained, with_a_gpu, name):
    scorer = Scorer(trained.stored / "models/v1")
    rows = scorer.tokenizer.tokens([(text,) for text, _ in ROWS[:100]])
    with scorer.open_engine([FP32]) as exact, scorer.open_engine([name]) as engine:
        error = np.abs(exact.run(rows) - engine.run(rows)).max()
    assert error < 1e-4 if "fp32" in name else 1e-4 < error < 0.5


@pytest.mark.parametrize("task", ["tag", "pretrain", "embed"])
def test_rows_of_mixed_lengths_get_their_own_outputs(encoder, as_on_a_gpu, task):
    learner = core.tiny_learner(encoder, task)
    network, texts = (
        learner.network.eval(),
        [(f"{text} [MASK] " * (i % 9),) for i, (text, _) in enumerate(ROWS[:30])],
    )
    rows = learner.job.objective.tokenizer.tokens(texts)
    expected = network.reference_outputs(rows, learner.rules, lambda _: None)
    with network.fast(torch.float32):
        np.testing.assert_allclose(learner.run(rows), expected, atol=1e-4)


def night(project, number, rows, **keys):
    project.write_csv(f"inbox/{number}.csv", "text,truth", rows)
    project.configure(score={"from": "inbox", **keys}).score()
    return project.column(
        f"select distinct engine from predictions where _file = 'inbox/{number}.csv'"
    )


def is_probes(batch):
    return len(batch) == 6


def only_quick(monkeypatch, quick, spoil=lambda outputs: outputs):
    """Make one engine of PyTorch's the fastest, whatever its outputs are beyond its probes."""
    compute = TorchEngine._compute

    def spoiled(engine, batch):
        outputs = compute(engine, batch)
        return spoil(outputs) if engine.name == quick and not is_probes(batch) else outputs

    monkeypatch.setattr(TorchEngine, "_compute", spoiled)
    monkeypatch.setattr(choice, "rows_per_second", lambda engine, _: 1 + (engine.name == quick))


def test_auto_takes_the_fastest_and_measures_once(trained, with_a_gpu, monkeypatch, capsys):
    only_quick(monkeypatch, "cuda-torch-bf16")
    assert night(trained, 2, ROWS[:20]) == ["onnx-int8"]
    assert night(trained, 3, ROWS[20:620]) == ["cuda-torch-bf16"]
    assert "onnx-int8 on this host" in capsys.readouterr().err
    assert night(trained, 4, ROWS[620:1220]) == ["cuda-torch-bf16"]
    assert "on this host" not in capsys.readouterr().err


def test_cuda_skips_what_misses_the_contract_and_never_takes_the_cpu(
    trained, with_a_gpu, monkeypatch, capsys
):
    only_quick(monkeypatch, "cuda-torch-fp16", lambda outputs: -outputs)
    assert night(trained, 2, ROWS[:20], device="cuda") == ["cuda-onnx-fp32"]
    (engine,) = night(trained, 3, ROWS[20:620], device="cuda")
    assert (
        engine in ON_GPU[1:] and "fp16 on this host: misses the contract" in capsys.readouterr().err
    )


def test_one_overflow_retires_the_engine_and_its_row_is_redone(trained, with_a_gpu, monkeypatch):
    only_quick(monkeypatch, "cuda-torch-fp16")
    assert night(trained, 2, ROWS[:600], device="cuda") == ["cuda-torch-fp16"]
    only_quick(monkeypatch, "cuda-torch-fp16", lambda outputs: outputs * np.inf)
    assert night(trained, 3, ROWS[601:602], device="cuda") == ["cuda-onnx-fp32"]


def test_an_engine_that_fails_is_passed_over(trained, with_a_gpu, monkeypatch):
    def fail(_):
        raise torch.OutOfMemoryError

    only_quick(monkeypatch, "cuda-torch-fp16", fail)
    assert night(trained, 2, ROWS[:600]) != ["cuda-torch-fp16"]


def test_a_gpu_that_no_library_can_use_is_an_error_only_for_cuda(trained, monkeypatch):
    if torch.cuda.is_available():
        pytest.skip("this machine's GPU works")
    monkeypatch.setattr(gpu, "visible_gpus", lambda: [gpu.Gpu("Unusable")])
    assert night(trained, 2, ROWS[:600]) == ["onnx-int8"]
    with pytest.raises(UserError, match="no engine works on the Unusable"):
        night(trained, 3, ROWS[600:610], device="cuda")


@pytest.mark.slow
def test_the_gpu_benchmark_runs_without_prefect_or_duckdb():
    script = Path(__file__).parent.parent / "benchmarks/gpu.py"
    bare = "sys.modules.update(dict.fromkeys(['prefect', 'duckdb', 'onnxruntime']))"
    line = f"import runpy, sys; {bare}; runpy.run_path({str(script)!r}, run_name='__main__')"
    printed = subprocess.check_output(
        [sys.executable, "-c", line, "--tiny"], cwd=script.parent, text=True
    )
    assert printed.count("| IMDB |") == 2
