"""Calibration, intervals, baselines, doubtful labels, `unsure` and explanations."""

from dataclasses import replace

import core
import duckdb
import numpy as np
import pyarrow as pa
import pytest
import tiny
from project import stages
from scipy import stats
from sklearn.calibration import calibration_curve

from textmill.fingerprint import fingerprint
from textmill.models.examples import Examples
from textmill.models.objectives.figures import softmax
from textmill.tasks.train.label_issues import doubt_labels
from textmill.warehouse.queries import query

LABELS = list(tiny.TOPICS)


def test_the_calibration_error_matches_scikit_learn(encoder):
    rng = np.random.default_rng(0)
    logits, targets = 2 * rng.normal(size=(900, 4)), rng.integers(4, size=900)
    confidence, right = softmax(logits).max(axis=1), logits.argmax(axis=1) == targets
    observed, claimed = calibration_curve(right, confidence, n_bins=15)
    counts = np.histogram(confidence, np.linspace(0, 1, 16))[0]
    expected = np.average(np.abs(observed - claimed), weights=counts[counts > 0])
    found = core.objective(encoder, "classify", LABELS).judge(logits, targets).metrics
    assert found["ece"] == pytest.approx(expected)


@pytest.mark.parametrize("task", ["classify", "multilabel"])
def test_calibration_mends_a_model_that_is_too_sure(encoder, tmp_path, task):
    labels, example = core.TASKS[task]
    rows, rng = tiny.labelled_rows(760), np.random.default_rng(0)
    # The validation rows' labels are noisy, and the training rows' are not.
    rows[160:] = [
        (text, label if rng.random() < 0.7 else str(rng.choice(LABELS)))
        for text, label in rows[160:]
    ]
    rows = [example(*row) for row in rows]
    learner = core.learner(encoder, task, labels, rows[:160], rows[160:], train={"method": "probe"})
    learner.start(lambda _: None)
    for weights in learner.network.layers.parameters():
        weights.data *= 4
    before = learner.evaluate().metrics
    learner.finish()
    after = learner.evaluate().metrics
    assert after["ece_uncalibrated"] == pytest.approx(before["ece"], abs=1e-4)
    assert after["ece"] < before["ece"]
    logits = learner.job.validation.inputs[0].outputs(learner.run)
    targets = learner.objective.targets(learner.job.validation.labels)
    for factor in (0.9, 1.1):
        assert after["loss"] < learner.objective.judge(factor * logits, targets).metrics["loss"]


def test_the_interval_is_the_binomial_one_for_accuracy(studied):
    main = studied.pipeline.status().standing
    expected = np.array(stats.binom.interval(0.95, main.rows, main.value)) / main.rows
    assert main.metric == "accuracy" and main.low < main.value < main.high
    assert [main.low, main.high] == pytest.approx(expected, abs=1.5 / main.rows)


@pytest.mark.parametrize("right", [0, 15])
def test_a_few_rows_that_are_all_alike_get_the_exact_interval(encoder, right):
    targets = np.full(15, int(not right))
    main = core.objective(encoder, "classify", LABELS).judge(np.eye(4)[[0] * 15], targets).main
    assert main.interval() == pytest.approx(tuple(stats.binomtest(right, 15).proportion_ci()))


def test_the_summary_says_when_a_baseline_is_as_good(studied, textmill):
    main = studied.pipeline.status().standing
    sizes = studied.column("select support from class_metrics where split = 'test'")
    assert main.baselines["majority class"] * main.rows in map(pytest.approx, sizes)
    assert main.baselines["character n-grams"] > 0.8
    # Both know every clean label, and neither can know the flipped ones.
    assert main.unbeaten == ["character n-grams"]
    assert "DOES NOT BEAT character n-grams" in textmill("status", studied)[1]


def test_flipped_labels_lead_the_label_issues(studied):
    flipped = set(studied.column("select text from labelled where flipped = 1"))
    top = studied.column(
        f"select text from label_issues order by rank limit {round(1.4 * len(flipped))}"
    )
    assert len(flipped & set(top)) >= 0.95 * len(flipped)
    assert studied.value("select count(*) from label_issues") == studied.value(
        "select count(*) from labelled"
    )


def test_rows_below_the_threshold_are_unsure_and_nothing_is_rescored(studied):
    validation = "select text, label from label_issues where split = 'validation'"
    score = {"from": "inbox", "write_to": "out.duckdb", "key": "text"}
    studied.configure(score=score).score()
    pipeline = studied.configure(score=score | {"min_precision": 0.9})
    assert stages(pipeline.score())[:2] == ["score", "deliver"] and studied.computed() == 0
    limit, unsure = (
        pipeline.status().unsure_below,
        studied.value("select count_if(status = 'unsure') from predictions"),
    )
    assert studied.rows(
        f"select count_if((status = 'ok') = (confidence < {limit}::float)) from predictions"
    ) == [(0,)]
    assert 0 < unsure == studied.computed("deliver") < pipeline.status().predictions
    answers = f"select label, predict_all(text) as it from ({validation})"
    assert (
        studied.value(
            f"select avg((it.prediction = label)::int) from ({answers}) where it.status = 'ok'"
        )
        >= 0.9
    )
    pipeline.score(limit=300)
    assert pipeline.trial.status().unsure_below == limit
    studied.configure(score=score | {"min_precision": 0.9999}).score()
    assert studied.column("select distinct status from predictions") == ["unsure"]
    studied.configure(score=score).score()
    assert studied.column("select distinct status from predictions") == ["ok"]


def test_the_word_that_decides_has_the_largest_weight(trained, textmill):
    rows = trained.pipeline.predict(
        ["the  storm is here", " ", "we 今天 ป่า prize"], explain=True
    ).to_pylist()
    first = rows[0]["words"][0]
    assert (first["word"], first["start"], first["end"]) == ("storm", 5, 10) and first["weight"] > 1
    assert rows[1]["words"] is None and {each["word"] for each in rows[2]["words"]} == {
        "we",
        "今",
        "天",
        "ป่า",
        "prize",
    }
    assert "storm +" in textmill("predict", trained, "--explain", "the storm is here")[1]


def test_the_model_card_has_data_settings_metrics_and_limits_but_no_text(studied):
    card = (studied.pipeline.status().model_folder / "README.md").read_text()
    for expected in (
        "| train |",
        '"learning_curve"',
        "| test | `accuracy` |",
        "character n-grams",
        "## Limits",
    ):
        assert expected in card
    assert r"\$x\$ \&amp;" in card
    assert "<script>" not in card and not any(
        text in card for text in studied.column("select text from labelled")
    )


@pytest.mark.parametrize("seed", range(5))
def test_the_threshold_is_the_lowest_that_reaches_the_precision(seed):
    rng = np.random.default_rng(seed)
    confidence = rng.uniform(0.3, 1, 400).round(2)
    right = rng.random(400) < confidence
    rows = {"confidence": confidence, "prediction": right, "expected": [True] * 400}
    reaching = [
        each
        for each in confidence
        if right[confidence >= each].sum() / ((confidence >= each).sum() + 1) >= 0.85
    ]
    with duckdb.connect() as database:
        database.register("held", pa.table(rows | {"split": ["validation"] * 400}))
        found = database.sql(query("score/unsure_below", held_out="held", least=0.85)).fetchall()
    assert found == [(min(reaching),)]


def test_a_class_of_one_row_is_not_doubted_and_class_weights_change_no_doubt(encoder):
    rows = [*tiny.labelled_rows(200), ("we win today", "alone")]

    def doubts(**settings):
        job = core.learner(encoder, "classify", [*LABELS, "alone"], rows, train=settings).job
        keys = pa.chunked_array([[fingerprint(text) for text, _ in rows]])
        keyed = Examples([replace(job.train.inputs[0], keys=keys)], job.train.labels)
        return doubt_labels(replace(job, train=keyed), job.validation)

    plain = doubts()
    assert len(plain) == 200 and plain == doubts(class_weights={"ham": 50})
