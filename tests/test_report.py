import hashlib
import uuid

import browser
import pyarrow.parquet as pq
import pytest

from textmill import UserError

CLASSIFIERS_BLOCKS = {
    "Metrics",
    "Against two baselines",
    "ROC",
    "Calibration",
    "Confusion matrix",
    "By class",
    "The worst mistakes",
    "Labels that are probably wrong",
    "Learning curve",
    "The search's trials",
    "Token lengths",
    "Fidelity",
    "Speed",
    "Versions",
    "Drift by night",
}


@pytest.mark.skipif(not browser.CHROMIUM, reason="Chromium is not installed")
def test_the_page_draws_offline_in_light_and_dark_and_texts_stay_text(studied):
    studied.write_csv("inbox/2.csv", "text", [(f"win {number}",) for number in range(120)])
    studied.pipeline.score()
    with browser.drawn(studied.pipeline.report()) as page:
        assert browser.show(page, "light") != browser.show(page, "dark")
        assert set(page.locator("h3").all_inner_texts()) >= CLASSIFIERS_BLOCKS
        labels = set(studied.column("select label from labelled"))
        assert labels == set(
            page.locator("[aria-label='Confusion matrix'] .ytick text").all_text_contents()
        )
        assert labels <= set(page.locator("td").all_inner_texts())
        assert not page.locator("figure :is(b, img)").count()


def test_a_published_model_has_a_report_too(scored, textmill, tmp_path):
    assert textmill("report", scored, "-o", str(tmp_path / "a.html"))[0] == 0
    assert "Token lengths" in (tmp_path / "a.html").read_text()
    with pytest.raises(UserError, match="for the task `embed`"):
        scored.pipeline.report(probe="a")
    with pytest.raises(UserError, match="no version 7"):
        scored.pipeline.report(version=7)


def test_a_forgotten_text_leaves_the_report_and_the_label_issues(studied):
    text = studied.value("select text from label_issues where split = 'test' order by rank")
    assert f">{text}<" in studied.pipeline.status().report.read_text()
    studied.pipeline.forget(f"text = '{text}'", source="labelled")
    assert (
        studied.pipeline.status().report is None
        and f">{text}<" not in studied.pipeline.report().read_text()
    )
    assert text not in studied.column("select text from label_issues")
    key = uuid.UUID(hashlib.md5(text.encode()).hexdigest())
    for part in map(pq.read_table, (studied.stored / "parts").iterdir()):
        assert "text_hash" not in part.column_names or key not in part["text_hash"].to_pylist()
