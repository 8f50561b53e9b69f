"""Made-up texts that are stored with a model, and replayed wherever it scores."""

from textmill.models.tokenizer import Row

_TEXTS = (
    "a",
    "The parcel came late, but it's FINE now.",
    "IŞIK İZMİR'de çok güzeldi; naïve café, Straße",
    "東京都のバスとパス，１２３。今天很好",
    "ป่า ปา привет مرحبا 안녕",
    "  two\tspaces\n\u200b3.14 #tag 🙂 ",
)
# Written out, attention takes memory by the square of the length.
_LONGEST = 1100


def probe_texts(pairs: bool) -> list[Row]:
    if pairs:
        return list(zip(_TEXTS, _TEXTS[1:] + _TEXTS[:1], strict=True))
    return [(text,) for text in _TEXTS]


def long_texts(pairs: bool, max_length: int) -> list[Row]:
    """Lengths that an exported graph could get wrong: around 128, and the most that it takes."""
    texts = [
        " ".join(_TEXTS[1].split()[i % 8] for i in range(words))
        for words in (100, min(max_length, _LONGEST))
    ]
    return [(text, _TEXTS[1]) if pairs else (text,) for text in texts]
