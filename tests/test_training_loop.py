import core
import numpy as np
import pytest
import tiny
import torch
from sklearn import metrics

from textmill import UserError
from textmill.models.cpu_layers import quicker_layers
from textmill.models.network import TOKENS_PER_PASS
from textmill.tasks.train.checkpoint import Checkpoint

NO_DROPOUT = {"hidden_dropout_prob": 0.0}
LABELS = list(tiny.TOPICS)


def trainer(folder, precision=torch.float32, shuffled_labels=False, **settings):
    texts, labels = map(list, zip(*tiny.labelled_rows(260), strict=True))
    if shuffled_labels:
        labels[:100] = np.random.default_rng(0).permutation(labels[:100]).tolist()
    rows = list(zip(texts, labels, strict=True))
    return core.trainer(
        core.learner(folder, "classify", LABELS, rows[:160], rows[160:], train=settings), precision
    )


@pytest.mark.parametrize("architecture", ["bert", "distilbert", "roberta", "xlm-roberta"])
def test_the_padding_free_path_gives_transformers_outputs_and_gradients(tmp_path, architecture):
    folder = tiny.save(tmp_path, architecture, initializer_range=0.3)
    rows = [
        ((text, "win [PAD] " * (3 * i) + "a"), label)
        for i, (text, label) in enumerate(tiny.labelled_rows(12))
    ]
    learner = core.learner(folder, "classify", LABELS, rows, text=["a", "b"])
    network, batch = learner.network, learner.job.train.inputs[0].take(np.arange(12))

    def with_gradients(outputs):
        weights = [p for name, p in network.named_parameters() if "pooler" not in name]
        return outputs, *torch.autograd.grad(outputs.square().sum(), weights)

    padded = with_gradients(network(**network.inputs(batch)))
    with network.fast(torch.float32):
        packed = with_gradients(network.outputs(batch))
    torch.testing.assert_close(packed, padded, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("precision", [torch.float32, torch.bfloat16])
def test_fine_tuning_improves_on_the_probe(encoder, tmp_path, precision):
    state = trainer(encoder, precision, epochs=4).fit(Checkpoint(tmp_path / "c"))
    probe, best = state.history[0], state.history[state.best]
    assert best["loss"] < probe["loss"] and best["accuracy"] >= 0.97


def test_a_run_that_dies_in_epoch_two_resumes_to_the_same_weights(encoder, tmp_path):
    class Dying(Checkpoint):
        def save_if_due(self, network, optimizer, state):
            self._due = 0 if state.step == 14 else self._due
            super().save_if_due(network, optimizer, state)
            if state.step == 16:
                raise KeyboardInterrupt

    unbroken = trainer(encoder, epochs=3).fit(Checkpoint(tmp_path / "other"))
    with pytest.raises(KeyboardInterrupt):
        trainer(encoder, epochs=3).fit(Dying(tmp_path / "c"))
    again = trainer(encoder, epochs=3)
    again.learner.start = None
    resumed = again.fit(Checkpoint(tmp_path / "c"))
    assert resumed.history == unbroken.history and resumed.best > 1
    torch.testing.assert_close(resumed.best_weights, unbroken.best_weights, atol=0, rtol=0)


def test_training_stops_early_and_keeps_the_best(encoder, tmp_path):
    run = trainer(
        encoder, shuffled_labels=True, epochs=40, patience=3, learning_rate=3e-3, calibrate=False
    )
    state = run.fit(Checkpoint(tmp_path / "c"))
    errors = [figures["brier"] for figures in state.history]
    assert state.best == np.argmin(errors) < len(errors) - 1 < 40
    assert run.learner.evaluate().metrics["brier"] == pytest.approx(min(errors), abs=1e-5)


def test_a_batch_in_pieces_trains_like_a_whole_one(tmp_path, monkeypatch):
    folder = tiny.save(tmp_path / "model", **NO_DROPOUT)
    whole = trainer(folder, steps=5).fit(Checkpoint(tmp_path / "c"))
    monkeypatch.setitem(TOKENS_PER_PASS, "cpu", 40)
    pieces = trainer(folder, steps=5).fit(Checkpoint(tmp_path / "c"))
    assert pieces.history[-1] == pytest.approx(whole.history[-1], abs=1e-4)


def test_a_loss_that_is_not_a_number_fails(encoder, tmp_path):
    with pytest.raises(UserError, match="diverged"):
        trainer(encoder, learning_rate=1e30).fit(Checkpoint(tmp_path / "c"))


@pytest.mark.parametrize("classes", [2, 4])
def test_metrics_match_scikit_learn(encoder, classes):
    rng = np.random.default_rng(classes)
    targets = rng.integers(classes, size=300)
    logits = rng.normal(size=(300, classes)) + np.eye(classes)[targets]
    probabilities, predicted = torch.tensor(logits).softmax(1).numpy(), logits.argmax(1)
    found = core.objective(encoder, "classify", LABELS[:classes]).judge(logits, targets)
    scores = probabilities[:, 1] if classes == 2 else probabilities
    del found.metrics["ece"]
    assert found.metrics == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(targets, predicted),
            "macro_f1": metrics.f1_score(targets, predicted, average="macro"),
            "auc": metrics.roc_auc_score(targets, scores, multi_class="ovr"),
            "loss": metrics.log_loss(targets, probabilities),
            "brier": metrics.brier_score_loss(targets, probabilities, scale_by_half=False),
        }
    )
    confusion = found.details()["confusion"]
    assert (
        confusion["count"].to_pylist()
        == metrics.confusion_matrix(targets, predicted).ravel().tolist()
    )


@pytest.mark.parametrize("task", ["classify", "pretrain"])
def test_quicker_layers_in_bf16_give_the_gradients_of_transformers_in_fp32(tmp_path, task):
    folder = tiny.save(tmp_path, initializer_range=0.1)
    rows = [(f"{text} [MASK]", label) for text, label in tiny.labelled_rows(12)]
    learner = core.learner(folder, task, LABELS, rows)
    network = learner.network.eval()
    batch = learner.job.objective.tokenizer.tokens([(text,) for text, _ in rows])

    def gradients(outputs_of):
        network.zero_grad()
        # The second pass adds to the first one's gradients.
        for part in np.arange(12).reshape(2, 6):
            outputs_of(batch.take(part)).sin().sum().backward()
        weights = [p for name, p in network.named_parameters() if "key.bias" not in name]
        return [each.grad.clone() for each in weights if each.grad is not None]

    expected = gradients(network.padded_outputs)
    with network.fast(torch.bfloat16), quicker_layers(network):
        gradients(network.outputs)
        found = gradients(network.outputs)
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.layout == torch.strided and (ours - theirs).norm() < 0.05 * theirs.norm()


def test_quicker_dropout_drops_its_share_and_keeps_the_mean(encoder):
    model = trainer(encoder).learner.network.train()
    model.dropout = torch.nn.Dropout(0.1)
    torch.manual_seed(0)
    with quicker_layers(model):
        outputs = model.dropout(torch.ones(100_001, 4))
        assert model.eval().dropout(torch.ones(9)).tolist() == [1] * 9
    assert (outputs == 0).float().mean(0).tolist() == pytest.approx([0.1] * 4, abs=0.005)
    assert outputs.mean() == pytest.approx(1, abs=0.005)
