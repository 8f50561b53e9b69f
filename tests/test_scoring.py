import json

import pytest
import tiny
from project import stages

from textmill import TextmillError, UserError

NEW = [(100 + index, text) for index, (text, _) in enumerate(tiny.labelled_rows(10, seed=1))]


def outputs(project):
    return project.rows("select id, text, prediction, probabilities from predictions order by id")


def test_predictions_match_transformers(scored, classifier):
    rows = outputs(scored)
    expected = tiny.reference_probabilities(classifier, [text for _, text, _, _ in rows])
    assert len({prediction for _, _, prediction, _ in rows}) > 1
    for (_, _, prediction, probabilities), reference in zip(rows, expected, strict=True):
        assert dict(probabilities) == pytest.approx(reference, abs=1e-4)
        assert prediction == max(reference, key=reference.get)


def test_predictions_have_the_documented_columns(scored):
    assert scored.pipeline.sql("from predictions").column_names == [
        *("id", "text", "_file", "_row", "prediction", "confidence", "probabilities"),
        *("status", "truncated", "model_version", "engine", "scored_at"),
    ]


def test_only_new_and_edited_rows_are_scored(scored):
    assert scored.pipeline.run() == []
    before = scored.rows("select id, scored_at from predictions where id <> '5'")
    lines = (scored.folder / "inbox/1.csv").read_text().splitlines()
    lines[6] = "5,an edited text"
    scored.write("inbox/1.csv", "\n".join(lines))
    scored.write_csv("inbox/0-back-dated.csv", "id,text", NEW)
    assert stages(scored.pipeline.score()) == ["ingest", "score"]
    assert scored.computed() == 11
    assert scored.rows("select count(*), count(distinct id) from predictions") == [(50, 50)]
    assert set(before) < set(scored.rows("select id, scored_at from predictions"))
    assert scored.value("select count(*) from prediction_history") == 51


def test_a_deleted_row_leaves_and_rows_that_only_moved_add_no_history(scored):
    header, _, *rest = (scored.folder / "inbox/1.csv").read_text().splitlines()
    scored.write("inbox/1.csv", "\n".join([header, *rest]))
    scored.pipeline.score()
    assert scored.computed() == 0
    assert scored.rows("select id, _row from predictions order by _row")[0] == ("1", 1)
    assert scored.value("select count(*) from predictions") == 39
    assert scored.value("select count(*) from prediction_history") == 40


def test_equal_rows_are_scored_once_and_published_each(scored):
    scored.configure(score={"from": "select text from inbox"})
    for night in (1, 2):
        scored.write_csv(f"inbox/night{night}.csv", "id,text", [(0, "win win")] * 3)
        scored.pipeline.score()
        assert scored.computed() == 2 - night
        for view in ("predictions", "prediction_history"):
            assert scored.value(f"select count(*) from {view} where text = 'win win'") == 3 * night


def test_rows_with_no_text_get_a_status_and_are_not_retried(scored):
    scored.write_csv("inbox/2.csv", "id,text", [("a", None), ("b", " "), ("c", "\u3000\u200b\n")])
    scored.pipeline.score()
    assert scored.computed() == 0
    empty = scored.rows(
        "select status, prediction, confidence, truncated from predictions where id >= 'a'"
    )
    assert empty == [("empty", None, None, False)] * 3
    assert scored.pipeline.plan() == []


def test_a_huge_text_is_cut_like_any_other(scored):
    long = "win cash today " * 200
    scored.write_csv(
        "inbox/2.csv", "id,text", [("a", long * 700), ("b", long), ("c", " " * 50_000 + long)]
    )
    scored.pipeline.score()
    assert scored.value("select count(*) from predictions where truncated") == 3
    assert len(set(scored.column("select confidence from predictions where truncated"))) == 1


@pytest.mark.parametrize("fixture", ["scored", "trained"])
def test_a_text_scores_the_same_alone_and_among_others(fixture, request):
    project = request.getfixturevalue(fixture)
    stored = project.rows("select text, probabilities from predictions limit 8")
    for text, probabilities in stored:
        alone = project.pipeline.predict([text])["probabilities"][0].as_py()
        beside_longest = project.pipeline.predict([text, "win " * 500])["probabilities"][0].as_py()
        assert alone == beside_longest
        assert dict(alone) == pytest.approx(dict(probabilities), abs=1e-6)


def test_predict_stores_nothing(scored):
    manifest = (scored.stored / "manifest.json").read_bytes()
    assert scored.pipeline.predict(["win", " ", None])["status"].to_pylist() == [
        "ok",
        "empty",
        "empty",
    ]
    assert len(scored.pipeline.predict([])) == 0
    assert (scored.stored / "manifest.json").read_bytes() == manifest
    with pytest.raises(UserError, match="single texts"):
        scored.pipeline.predict([("a", "b")])


def test_a_repeated_key_is_named_and_nothing_changes(scored):
    before = outputs(scored)
    scored.write_csv("inbox/2.csv", "id,text", [(7, "again")])
    with pytest.raises(UserError, match="2 rows have id = '7'"):
        scored.pipeline.score()
    assert outputs(scored) == before
    assert "id = '7'" in scored.pipeline.status().last_failure


def test_input_columns_that_clash_get_a_suffix(scored):
    query = (
        "select *, 'open' as Status, 1 as status_input, 2::hugeint << 70 as prediction from inbox"
    )
    scored.configure(score={"from": query}).score()
    found = scored.rows(
        "select distinct status, status_input, status_input_input, prediction_input "
        "from predictions"
    )
    assert found == [("ok", 1, "open", 2 << 70)]
    assert scored.value("select count(*) from prediction_history") == 80


def test_no_rows_give_an_empty_table(scored):
    scored.configure(score={"from": "from inbox where false"}).score()
    assert scored.rows("select id, prediction from predictions") == []
    scored.configure(score={"from": "inbox"}).score()
    assert (scored.computed(), len(outputs(scored))) == (0, 40)


def test_going_back_to_an_earlier_model_rescores_nothing(scored):
    before = outputs(scored)
    assert stages(scored.configure(max_length=6).score()) == ["export", "promote", "score"]
    assert (scored.computed(), scored.column("select distinct model_version from predictions")) == (
        40,
        [2],
    )
    assert stages(scored.configure(max_length=None).score()) == ["promote", "score"]
    assert (scored.computed(), outputs(scored)) == (0, before)
    assert scored.rows("select version, live from models order by 1") == [(1, True), (2, False)]


def test_cuda_without_cuda_is_an_error_before_any_write(scored):
    scored.write_csv("inbox/2.csv", "id,text", NEW)
    with pytest.raises(UserError, match="cuda"):
        scored.configure(score={"from": "inbox", "device": "cuda"}).score()
    assert len(outputs(scored)) == 40


def test_a_changed_tokenizer_stops_scoring(scored):
    path = scored.stored / "models/v1/tokenizer.json"
    rules = json.loads(path.read_text())
    rules["normalizer"]["lowercase"] = False
    path.write_text(json.dumps(rules))
    scored.write_csv("inbox/2.csv", "id,text", NEW)
    with pytest.raises(TextmillError, match="no longer gives the token ids"):
        scored.pipeline.score()


def test_a_broken_source_that_scoring_does_not_read_does_not_stop_it(trained):
    trained.write("labelled/2.csv", b"\xff\xfe")
    trained.write_csv("inbox/2.csv", "id,text", NEW)
    assert stages(trained.pipeline.score()) == ["ingest", "score"]
    assert trained.value("select count(*) from predictions") == 810
