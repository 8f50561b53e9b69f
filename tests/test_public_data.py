"""Public data sets as their publishers saved them, against the counts that they publish."""

import pytest

STS = {"columns": ["genre", "file", "year", "id", "score", "a", "b", "source_a", "source_b"]}
BARE, DOCUMENTS = {"header": False}, {"format": "documents"}


@pytest.mark.parametrize(
    ("path", "options", "records"),
    [
        ("turkish_movies/raw_reviews.csv", {}, 2225),
        ("turkish_movies/kaggle_head", {}, 14),
        ("ocnli/train.3k.json", {}, 3000),
        ("ocnli/train.10k.json", {}, 10_000),
        ("ocnli/dev.json", {}, 3000),
        ("wongnai/semicolon_head/*train.csv", BARE, 5),
        ("wongnai/semicolon_head/*test.csv", BARE, 15),
        ("wongnai/comma_resaved", BARE, 212),
        ("wisesight/data.zip/data/train.jsonl", {}, 21_628),
        ("wisesight/data.zip/data/valid.jsonl", {}, 2404),
        ("wisesight/data.zip/data/test.jsonl", {}, 2671),
        ("wisesight/test.txt", {}, 2674),
        ("xnli/dev-th.tsv", BARE, 2490),
        ("xnli/dev-en.tsv", BARE, 2490),
        ("thaigov/**/*.txt", DOCUMENTS, 207),
        ("bpemb_th/expected_tokens.jsonl", {}, 300),
        ("bpemb_th/*.vocab", {"format": "tsv", **BARE}, 25_004),
        ("japanese_addresses/addresses.csv", {}, 7191),
        ("sst2/train.tsv", {}, 10_000),
        ("sst2/dev.tsv", {}, 872),
        ("banking77/train.csv", {}, 10_003),
        ("banking77/test.csv", {}, 3080),
        ("stsb/sts-train.csv", STS, 5749),
        ("stsb/sts-dev.csv", STS, 1500),
        ("goemotions/train.tsv", BARE, 10_000),
        ("goemotions/dev.tsv", BARE, 5426),
        ("wnut17/wnut17train.conll", {}, 3394),
        ("wnut17/emerging.dev.conll", {}, 1009),
        ("wnut17/emerging.test.annotated", {"format": "conll"}, 1287),
        ("imdb/aclImdb_subset.tar.gz/aclImdb/train", DOCUMENTS, 2000),
        ("imdb/aclImdb_subset.tar.gz/aclImdb/test/*/*.txt", DOCUMENTS, 1000),
        ("ag_news/test.csv", BARE, 7600),
    ],
)
def test_every_record_is_stored(project, data, path, options, records):
    pipeline = project.configure(sources={"data": {"path": data / path, **options}})
    pipeline.ingest()
    assert (pipeline.status().sources["data"], pipeline.status().rejects) == (records, 0)


def test_ratings_with_decimal_commas_are_numbers(project, data):
    project.configure(sources={"data": data / "turkish_movies/raw_reviews.csv"}).ingest()
    assert project.rows("select min(puan), max(puan) from data where puan > 3") == [(3.5, 5.0)]
