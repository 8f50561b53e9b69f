import numpy as np
import pytest
import tiny
import torch
from sklearn import metrics

from textmill import UserError
from textmill.models.batch import TokenBatch
from textmill.models.dropout import cheap_dropout
from textmill.models.objectives import learning_for, objective_for
from textmill.models.pretrained import Pretrained
from textmill.spec.schema import Train
from textmill.tasks.features.cache import Features
from textmill.tasks.train import fit
from textmill.tasks.train.checkpoint import Checkpoint
from textmill.tasks.train.recipe import choose_recipe

LABELS = list(tiny.TOPICS)
NO_DROPOUT = {"hidden_dropout_prob": 0.0}


def trainer(folder, bf16=False, shuffled_labels=False, **settings):
    pretrained = Pretrained(folder, "tiny", pairs=False)

    def examples(rows):
        tokens = TokenBatch.from_arrow(
            pretrained.tokenizer(64).encode([(text,) for text, _ in rows])
        )
        features = Features([tokens], np.zeros(len(rows), int), np.arange(len(rows)))
        return fit.Examples(features, np.array([LABELS.index(label) for _, label in rows]))

    rows = tiny.labelled_rows(260)
    train, validation = examples(rows[:160]), examples(rows[160:])
    if shuffled_labels:
        np.random.default_rng(0).shuffle(train.targets[:100])
    recipe = choose_recipe(Train.model_validate({"from": "x", **settings}), 160, 32)
    parts = objective_for("classify", LABELS), learning_for("classify"), recipe
    return fit.Trainer(
        pretrained.with_new_head(4), *parts, train, validation, torch.device("cpu"), bf16
    )


@pytest.mark.parametrize("architecture", ["bert", "distilbert", "roberta", "xlm-roberta"])
def test_the_padding_free_path_gives_transformers_outputs_and_gradients(tmp_path, architecture):
    pretrained = Pretrained(
        tiny.save(tmp_path, architecture, initializer_range=0.3), "tiny", pairs=True
    )
    network = pretrained.with_new_head(3)
    rows = [
        (text, "win [PAD] " * (3 * i) + "a") for i, (text, _) in enumerate(tiny.labelled_rows(12))
    ]
    batch = TokenBatch.from_arrow(pretrained.tokenizer(64).encode(rows))

    def with_gradients(outputs):
        weights = [p for name, p in network.named_parameters() if "pooler" not in name]
        return outputs, *torch.autograd.grad(outputs.square().sum(), weights)

    padded = with_gradients(network(**network.inputs(batch)))
    with network.padding_free():
        packed = with_gradients(network.head(network.vectors(batch)))
    torch.testing.assert_close(packed, padded, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("bf16", [False, True])
def test_fine_tuning_improves_on_the_probe(encoder, tmp_path, bf16):
    state = trainer(encoder, bf16, epochs=4).fit(Checkpoint(tmp_path / "c"))
    probe, best = state.history[0], state.history[state.best_epoch]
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
    again.learning = type("NoProbe", (), {"loss": staticmethod(again.learning.loss)})
    resumed = again.fit(Checkpoint(tmp_path / "c"))
    assert resumed.history == unbroken.history and resumed.best_epoch > 1
    torch.testing.assert_close(resumed.best_weights, unbroken.best_weights, atol=0, rtol=0)


def test_training_stops_early_and_keeps_the_best_epoch(encoder, tmp_path):
    run = trainer(encoder, shuffled_labels=True, epochs=40, patience=3, learning_rate=3e-3)
    state = run.fit(Checkpoint(tmp_path / "c"))
    errors = [figures["brier"] for figures in state.history]
    assert state.best_epoch == np.argmin(errors) < len(errors) - 1 < 40
    held_out = run.validation.features.take(np.arange(100))
    outputs = run.network.reference_outputs(held_out, lambda _: None)
    assert run.objective.metrics(outputs, run.validation.targets)["brier"] == pytest.approx(
        min(errors), abs=1e-5
    )


def test_a_batch_in_pieces_trains_like_a_whole_one(tmp_path, monkeypatch):
    folder = tiny.save(tmp_path / "model", **NO_DROPOUT)
    whole = trainer(folder, steps=5).fit(Checkpoint(tmp_path / "c"))
    monkeypatch.setitem(fit._TOKENS_PER_PASS, "cpu", 40)
    pieces = trainer(folder, steps=5).fit(Checkpoint(tmp_path / "c"))
    assert pieces.history[-1] == pytest.approx(whole.history[-1], abs=1e-4)


def test_a_loss_that_is_not_a_number_fails(encoder, tmp_path):
    with pytest.raises(UserError, match="diverged"):
        trainer(encoder, learning_rate=1e30).fit(Checkpoint(tmp_path / "c"))


@pytest.mark.parametrize("classes", [2, 4])
def test_metrics_match_scikit_learn(classes):
    rng = np.random.default_rng(classes)
    targets = rng.integers(classes, size=300)
    logits = rng.normal(size=(300, classes)) + np.eye(classes)[targets]
    probabilities, predicted = torch.tensor(logits).softmax(1).numpy(), logits.argmax(1)
    objective = objective_for("classify", LABELS[:classes])
    scores = probabilities[:, 1] if classes == 2 else probabilities
    assert objective.metrics(logits, targets) == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(targets, predicted),
            "macro_f1": metrics.f1_score(targets, predicted, average="macro"),
            "auc": metrics.roc_auc_score(targets, scores, multi_class="ovr"),
            "loss": metrics.log_loss(targets, probabilities),
            "brier": metrics.brier_score_loss(targets, probabilities, scale_by_half=False),
        }
    )
    confusion = objective.breakdowns(logits, targets)["confusion"]
    assert (
        confusion["count"].to_pylist()
        == metrics.confusion_matrix(targets, predicted).ravel().tolist()
    )


def test_cheap_dropout_drops_its_share_and_keeps_the_mean():
    model = torch.nn.Sequential(torch.nn.Identity(), torch.nn.Dropout(0.1))
    model.register_parameter("weight", torch.nn.Parameter(torch.ones(1)))
    torch.manual_seed(0)
    with cheap_dropout(model):
        outputs = model(torch.ones(100_001, 4))
        assert model.eval()(torch.ones(9)).tolist() == [1] * 9
    assert (outputs == 0).float().mean(0).tolist() == pytest.approx([0.1] * 4, abs=0.005)
    assert outputs.mean() == pytest.approx(1, abs=0.005)
