import random

import core
import numpy as np
import pytest
import tiny
import torch
from project import Project
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import losses, modules

from textmill.models.network import TOKENS_PER_PASS
from textmill.tasks.score import matches

ROWS = tiny.labelled_rows(1200)
TEXTS = [text for text, _ in ROWS]
# Rows take the four topics in turn.
TRIPLETS = [(TEXTS[i], TEXTS[i + 4], TEXTS[i + 1 + i % 3]) for i in range(400)]


@pytest.fixture(scope="module")
def steady(tmp_path_factory):
    folder = tmp_path_factory.mktemp("steady")
    return tiny.save(
        folder, hidden_dropout_prob=0.0, attention_probs_dropout_prob=0.0, initializer_range=0.2
    )


def test_triplets_go_the_whole_way(project, encoder):
    project.write_csv("triplets.csv", "anchor,positive,negative", TRIPLETS)
    project.write_csv("texts.csv", "text,topic", [*ROWS[500:], ("", "none")])
    pipeline = project.configure(
        task="embed",
        model=encoder,
        loss="triplet",
        sources={"triplets": "triplets.csv", "texts": "texts.csv"},
        train={"from": "triplets", "epochs": 4},
        score={"from": "texts"},
    )
    pipeline.run()
    for distance in ("cosine", "manhattan", "euclidean"):
        assert pipeline.status().metrics["test"][f"triplet_accuracy_{distance}"] > 0.95
    assert (
        project.value("select count(*) from training_log where metric = 'triplet_accuracy_cosine'")
        == 11
    )
    assert project.rows(
        "select distinct typeof(embedding), status, engine from predictions order by 2"
    ) == [
        ("FLOAT[32]", "empty", None),
        ("FLOAT[32]", "ok", "onnx-int8"),
    ]
    texts, vectors = zip(
        *project.rows("select text, embedding from predictions limit 50"), strict=True
    )
    theirs = SentenceTransformer(str(pipeline.status().model_folder)).encode(list(texts))
    assert (theirs * np.array(vectors)).sum(axis=1).min() > 0.995
    page = pipeline.report(probe=texts[0], against=texts[1:4]).read_text()
    assert "Triplet accuracy on the validation rows" in page
    assert f"The nearest of 3 texts to: {texts[0]}" in page
    project.try_upkeep("topic is not null and _row = 1")


@pytest.mark.parametrize(
    ("mode", "include_prompt"), [("cls", True), ("mean", False), ("max", True)]
)
def test_a_published_model_gives_its_librarys_vectors(
    project, steady, tmp_path, mode, include_prompt
):
    stages = [
        modules.Transformer(str(steady)),
        modules.Pooling(32, mode, include_prompt=include_prompt),
        modules.Dense(32, 8),
    ]
    theirs = SentenceTransformer(
        modules=stages + [modules.Normalize()] * (mode != "max"),
        prompts={"q": "we win "},
        default_prompt_name="q",
    )
    theirs.save(str(tmp_path / "model"))
    project.write_csv("data.csv", "text,topic", ROWS[:20])
    pipeline = project.configure(
        task="embed", model=tmp_path / "model", sources={"data": "data.csv"}, score={"from": "data"}
    )
    pipeline.score()
    found = project.column("select embedding from predictions order by _row")
    for model in (theirs, SentenceTransformer(str(pipeline.status().model_folder))):
        assert np.allclose(found, model.encode(TEXTS[:20]), atol=1e-4)


@pytest.mark.parametrize("loss", ["in_batch", "triplet", "cosine"])
@pytest.mark.parametrize("tokens_per_pass", [4096, 60])
def test_losses_and_gradients_match_sentence_transformers(
    steady, monkeypatch, loss, tokens_per_pass
):
    monkeypatch.setitem(TOKENS_PER_PASS, "cpu", tokens_per_pass)
    triplets, scores = [tuple(TEXTS[i : i + 3]) for i in range(0, 24, 3)], torch.linspace(0, 1, 8)
    labels = map(str, scores.tolist()) if loss == "cosine" else ["null"] * 8
    learner = core.learner(steady, "embed", [], list(zip(triplets, labels, strict=True)), loss=loss)
    total = 0
    for part in learner.losses(np.arange(8), np.random.default_rng(0)):
        if part.requires_grad:
            part.backward()
        total += part.item()
    theirs = SentenceTransformer(str(steady))
    function = {
        "in_batch": losses.MultipleNegativesRankingLoss(theirs),
        "triplet": losses.TripletLoss(theirs, losses.TripletDistanceMetric.COSINE, 0.2),
        "cosine": losses.CosineSimilarityLoss(theirs),
    }[loss]
    columns = list(zip(*triplets, strict=True))[: 2 if loss == "cosine" else 3]
    expected = function([theirs.preprocess(list(each)) for each in columns], scores)
    expected.backward()
    assert total == pytest.approx(expected.item(), abs=1e-5)
    gradients = (
        each.get_input_embeddings().weight.grad
        for each in (learner.network.model, theirs[0].auto_model)
    )
    torch.testing.assert_close(*gradients, atol=1e-5, rtol=1e-3)


def test_an_equal_text_is_never_a_negative_and_is_encoded_once(steady):
    rows = [("win", "cash", "cash"), ("prize", "CASH", "cash"), ("cash", "win", "win")]
    learner = core.learner(steady, "embed", [], [(row, "null") for row in rows[::2]])
    sizes, outputs = [], learner.network.outputs
    learner.network.outputs = lambda batch: sizes.append(len(batch)) or outputs(batch)
    assert (next(learner.losses(np.arange(2), None)).item(), sizes) == (0, [2])
    learner = core.learner(steady, "embed", [], [(row, "null") for row in rows[:2]])
    assert next(learner.losses(np.arange(2), None)).item() == 0


def test_what_the_tokenizer_cannot_tell_apart_is_a_miss_and_mirrors_stay_together(project, encoder):
    pairs = [(TEXTS[i], TEXTS[i + 100]) for i in range(100)]
    rows = [(f"{a} 壱", f"{b} 壱", f"{b} 二") for pair in pairs for a, b in (pair, pair[::-1])]
    project.write_csv("data.csv", "anchor,positive,negative", rows)
    pipeline = project.configure(
        task="embed",
        model=encoder,
        sources={"data": "data.csv"},
        train={"from": "data", "steps": 1},
    )
    pipeline.train()
    figures = pipeline.status().metrics["test"]
    assert (figures["triplet_accuracy_cosine"], figures["recall_at_1"]) == (0, 0)
    assert project.rows(
        "select count(distinct text_key), count(distinct (text_key, split)) from splits"
    ) == [(100, 100)]


def test_pairs_with_a_score(project, encoder):
    rows = [(a, *((b, "4,5") if i % 2 else (c, "0,5"))) for i, (a, b, c) in enumerate(TRIPLETS)]
    project.write_csv("data.csv", "one,two,score", rows)
    pipeline = project.configure(
        task="embed",
        model=encoder,
        text=["one", "two"],
        sources={"data": "data.csv"},
        train={"from": "data", "epochs": 6},
    )
    pipeline.run()
    assert pipeline.status().metrics["test"]["pearson"] > 0.7


@pytest.fixture(scope="module")
def _matching(tmp_path_factory, steady):
    project = Project(tmp_path_factory.mktemp("matching"))
    for name in ("rows", "others"):
        project.write(f"{name}.csv", "id,text,town\n0,win,a\n")
    sources = {name: {"path": f"{name}.csv", "mode": "mirror"} for name in ("rows", "others")}
    project.configure(
        task="embed",
        model=steady,
        sources=sources,
        export={"fidelity": "exact"},
        score={"from": "rows"},
    ).score()
    return project


@pytest.mark.parametrize("against", ["rows", "others"])
@pytest.mark.parametrize("options", [{}, {"within": "town", "min_similarity": 0.9}])
def test_matches_equal_a_full_search_after_any_changes(
    _matching, steady, tmp_path, monkeypatch, against, options
):
    monkeypatch.setattr(matches, "_ROWS_AT_ONCE", 7)
    monkeypatch.setattr(matches, "_CANDIDATES_AT_ONCE", 5)
    project, rng, tables = (
        _matching.copy_to(tmp_path / "p"),
        random.Random(0),
        {"rows": {}, "others": {}},
    )
    vectors = dict(
        zip(
            TEXTS[:60],
            SentenceTransformer(str(steady)).encode(TEXTS[:60], normalize_embeddings=True),
            strict=True,
        )
    )
    project.configure(
        score={"from": "rows", "key": "id", "match": {"against": against, "top": 3, **options}}
    )
    for _ in range(4):
        for name, table in tables.items():
            table |= {
                str(rng.randrange(40)): (rng.choice(TEXTS[:60]), rng.choice("ab"))
                for _ in range(12)
            }
            del table[rng.choice(list(table))]
            project.write_csv(
                f"{name}.csv", "id,text,town", [(key, *row) for key, row in table.items()]
            )
        project.pipeline.score()
        found = project.rows("select row, candidate, similarity from matches order by row, rank")
        for key, (text, town) in tables["rows"].items():
            cosines = {
                other: float(vectors[text] @ vectors[each])
                for other, (each, there) in tables[against].items()
                if (against, other) != ("rows", key) and (there == town or not options)
            }
            best = sorted(
                (c for c in cosines.values() if c >= options.get("min_similarity", -1)),
                reverse=True,
            )[:3]
            own = [(cosines[other], value) for row, other, value in found if row == key]
            assert [pytest.approx((each, each), abs=1e-5) for each in best] == own


def test_a_forgotten_candidate_leaves_the_matches(_matching, tmp_path):
    project = _matching.copy_to(tmp_path / "p")
    project.write("others.csv", "id,text,town\n1,win,a\n2,rain,b\n")
    pipeline = project.configure(
        score={"from": "rows", "key": "id", "match": {"against": "others"}}
    )
    pipeline.score()
    pipeline.forget("id = '1'")
    assert project.rows("from matches") == []
    pipeline.score()
    assert project.rows("select row, candidate from matches") == [("0", "2")]


def test_a_night_compares_only_what_is_new(_matching, tmp_path, monkeypatch):
    project, compared, nearest = _matching.copy_to(tmp_path / "p"), [], matches._nearest
    monkeypatch.setattr(
        matches,
        "_nearest",
        lambda a, b, top: compared.append((len(a.groups), len(b.groups))) or nearest(a, b, top),
    )
    for count in (50, 52):
        project.write_csv("rows.csv", "text", zip(TEXTS[:count]))
        project.configure(score={"from": "rows", "match": {"against": "rows"}}).score()
    assert compared == [(50, 50), (2, 52), (50, 2)]
    assert project.value("select min(row) from matches") == "rows.csv:1"


@pytest.mark.parametrize(
    "match",
    [
        {"against": "rows", "key": "id"},
        {"against": "rows", "key": ["id", "town"], "min_similarity": 1},
        {
            "against": "select * replace (text || ' ' as text, town::double as town) from rows",
            "within": "town",
        },
    ],
)
def test_a_row_matches_its_copy_and_never_itself(_matching, tmp_path, match):
    project = _matching.copy_to(tmp_path / "p")
    project.write_csv("rows.csv", "id,text,town", [(i, TEXTS[i // 2], 10) for i in range(20)])
    project.configure(score={"from": "rows", "match": {**match, "top": 30}}).score()
    assert project.rows(
        "select count(*), count(distinct row) from matches where similarity > 0.99999"
    ) == [(20, 20)]
