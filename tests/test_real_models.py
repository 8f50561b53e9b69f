"""Published models, against their own libraries."""

import csv

import core
import pytest
import tiny
from sentence_transformers import SentenceTransformer

from textmill.models.base import download
from textmill.models.pretrained import Pretrained

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
SST2 = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


def test_the_padding_and_truncation_in_a_tokenizer_file_are_not_obeyed():
    folder = download(MINILM, None)
    pretrained, theirs = Pretrained(folder, MINILM), SentenceTransformer(str(folder))
    texts = ["Short.", "word " * 200, "word " * 600]
    ours = core.tokenizer(folder, max_length=pretrained.usual_length).encode(
        [(text,) for text in texts]
    )
    assert ours["ids"].to_pylist() == [
        theirs.preprocess([text])["input_ids"][0].tolist() for text in texts
    ]


@pytest.mark.slow
def test_a_published_classifier_keeps_both_contracts_and_then_needs_no_network(project, data):
    with (data / "sst2/dev.tsv").open() as stream:
        texts = [row["sentence"] for row in csv.DictReader(stream, delimiter="\t")]
    expected = tiny.reference_probabilities(download(SST2, None), texts, max_length=512)
    sections = {
        "text": "sentence",
        "sources": {"dev": data / "sst2/dev.tsv"},
        "score": {"from": "dev"},
    }

    def compare():
        found = project.column("select probabilities['POSITIVE'] from predictions order by _row")
        pairs = list(zip(found, (each["POSITIVE"] for each in expected), strict=True))
        return [(a > 0.5) == (b > 0.5) for a, b in pairs], [abs(a - b) for a, b in pairs]

    project.configure(model=SST2, export={"fidelity": "exact"}, **sections).score()
    same, differences = compare()
    assert all(same) and max(differences) <= 1e-4
    right = project.value(
        "select avg(((prediction = 'POSITIVE') = label::boolean)::int) from predictions"
    )
    assert right == pytest.approx(0.9106, abs=5e-5)

    project.configure(export=None)
    offline = "import socket; socket.socket.connect = socket.getaddrinfo = None"
    result = project.command("score", prelude=offline)
    assert result.returncode == 0, result.stderr
    same, differences = compare()
    assert project.column("select distinct engine from predictions") == ["onnx-int8"]
    assert sum(same) / 872 >= 0.99 and sum(differences) / 872 <= 0.01


@pytest.mark.slow
def test_the_banking77_files_run(project, data):
    project.configure(
        model=MINILM,
        label="category",
        sources={name: data / f"banking77/{name}.csv" for name in ("train", "test")},
        train={"from": "from train order by md5(text) limit 1500", "steps": 20},
        score={"from": "from test order by md5(text) limit 1000"},
    ).run()
    assert project.pipeline.status().sources == {"train": 10_003, "test": 3080}
    assert project.value("select avg((prediction = category)::int) from predictions") > 0.78
    assert project.column("select engine from models") == ["onnx-int8"]
