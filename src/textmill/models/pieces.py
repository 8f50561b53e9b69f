"""Ways to split a text into pieces that the `tokenizers` library does not have."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

from textmill.errors import UserError

Splitter = Callable[[str], list[str]]


def read_vocabulary(path: Path) -> list[str]:
    """The piece on each line, without the score that SentencePiece writes after it."""
    try:
        lines = path.read_text("utf-8-sig").removesuffix("\n").split("\n")
    except UnicodeError:
        raise UserError(f"The vocabulary {path} is not UTF-8 text.") from None
    return [line.split("\t")[0].strip(" ") for line in lines]


def load_sentencepiece(library: Any, path: Path) -> Any:
    try:
        return library.SentencePieceProcessor(model_proto=path.read_bytes())
    except RuntimeError:
        raise UserError(f"{path} is not a SentencePiece model.") from None


def sentencepiece_splitter(library: Any, path: Path) -> Splitter:
    split: Splitter = load_sentencepiece(library, path).encode_as_pieces
    return split


class BertThaiSplitter:
    """BERT-th's: SentencePiece's split, unless the cheapest split by rank has fewer pieces."""

    def __init__(self, usual: Splitter, vocabulary: Path) -> None:
        pieces = read_vocabulary(vocabulary)
        scale = math.log(len(pieces))
        self._usual = usual
        self._costs = {piece: math.log((line + 1) * scale) for line, piece in enumerate(pieces)}
        self._longest = max(map(len, pieces))

    def __call__(self, text: str) -> list[str]:
        usual, cheapest = self._usual(text), self._cheapest(text.replace(" ", "▁"))
        pieces = []
        for piece in cheapest if len(cheapest) < len(usual) else usual:
            known = piece in self._costs
            pieces += ["_", piece[1:]] if not known and piece.startswith("_") else [piece]
        return [piece if piece in self._costs else "<unk>" for piece in pieces]

    def _cheapest(self, text: str) -> list[str]:
        best = [(0.0, 0)]
        for end in range(1, len(text) + 1):
            best.append(
                min(
                    (best[end - size][0] + self._costs.get(text[end - size : end], math.inf), size)
                    for size in range(1, min(end, self._longest) + 1)
                )
            )
        pieces, end = [], len(text)
        while end:
            pieces.append(text[end - best[end][1] : end])
            end -= best[end][1]
        return pieces[::-1]
