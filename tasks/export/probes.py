"""Made-up texts that are stored with a model, and replayed wherever it scores."""

from pathlib import Path

import numpy as np

from textmill.models.backends import Row
from textmill.models.batch import TokenBatch
from textmill.models.folder import ModelInfo, Tokenization, damaged
from textmill.models.network import Network
from textmill.models.scorer import same_tokens
from textmill.models.tokenizer import MASK, Tokenizer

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
# Of the largest output. PyTorch and another machine round far less differently.
_CHANGED_SHARE = 0.01


def with_outputs(rows: list[Row], rules: Tokenization) -> list[Row]:
    """A masked LM gives nothing for a text with no gap."""
    return [(f"{MASK} {row[0]}",) for row in rows] if rules.outputs_per == "mask" else rows


def probe_texts(rules: Tokenization) -> list[Row]:
    if rules.pairs:
        return list(zip(_TEXTS, _TEXTS[1:] + _TEXTS[:1], strict=True))
    return with_outputs([(text,) for text in _TEXTS], rules)


def long_texts(rules: Tokenization) -> list[Row]:
    """Lengths that an exported graph could get wrong: around 128, and the most that it takes."""
    texts = [
        " ".join(_TEXTS[1].split()[i % 8] for i in range(words))
        for words in (100, min(rules.max_length, _LONGEST))
    ]
    return with_outputs([(text, _TEXTS[1])[: 1 + rules.pairs] for text in texts], rules)


def require_unchanged(network: Network, folder: Path, info: ModelInfo) -> None:
    """A new graph would hide a change of an exported folder, since it gets new probe outputs."""
    if not info.probes:
        return
    tokenizer = Tokenizer.load(folder, info.tokenization)
    tokens = TokenBatch.from_arrow(same_tokens(tokenizer, info.probes, folder))
    stored = np.array(info.probes.exact_outputs, np.float32)
    found = network.reference_outputs(tokens, info.tokenization, lambda _: None)
    tolerance = _CHANGED_SHARE * np.abs(stored).max()
    if not np.allclose(found[:, : stored.shape[1]], stored, atol=tolerance):
        raise damaged(folder, "its weights no longer give the outputs that they gave at export")
