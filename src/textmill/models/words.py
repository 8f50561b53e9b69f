"""Finds words among tokens by the characters that they span, whatever the tokenizer."""

import re
import unicodedata
from collections.abc import Mapping
from functools import cache

import numpy as np

from textmill.models.batch import Ints, offsets_of

NO_WORD, STARTS_WORD, CONTINUES_WORD, INSIDE_LINK = 0, 1, 2, 3
"""The last starts a word only for a model that takes links, @names and #tags apart."""
_LINK = re.compile(r"(?<!\w)[@#]\w+|https?://[!-~]*[\w/]", re.ASCII)
_OTHER, _SPACE, _JOINS = 0, 1, 2
_LAST_CODE = 0xFFFF
_HAN = (0x3400, 0xA000)
# Thai and Lao, Myanmar, Khmer, kana, Korean: a name may end inside a run of these letters too.
_UNSPACED = (
    (0x0E00, 0x0F00),
    (0x1000, 0x10A0),
    (0x1780, 0x1800),
    (0x3040, 0x3100),
    (0xAC00, 0xD7B0),
)


@cache
def _kinds(splits_unspaced: bool) -> Ints:
    characters = map(chr, range(_LAST_CODE + 1))
    kinds = np.array(
        [
            _SPACE if each.isspace() else _JOINS * (unicodedata.category(each)[0] in "LMN")
            for each in characters
        ]
    )
    for first, end in (_HAN, *_UNSPACED * splits_unspaced):
        kinds[first:end] = _OTHER
    return kinds


def mark_words(
    texts: list[str], lengths: Ints, spans: Ints, splits_unspaced: bool
) -> dict[str, Ints]:
    """Each token's `start` and `end` in its text, and how it stands to a `word`."""
    whole = "".join(f"{text}\n" for text in texts)
    codes, in_link = np.frombuffer(whole.encode("utf-32-le"), np.uint32), np.zeros(len(whole), bool)
    for link in _LINK.finditer(whole):
        in_link[link.start() + 1 : link.end()] = True
    kinds = _kinds(splits_unspaced)[np.minimum(codes, _LAST_CODE)]
    base = np.repeat(offsets_of(np.array([len(text) + 1 for text in texts], int))[:-1], lengths)
    starts, ends = base + spans[:, 0], base + spans[:, 1]
    # Some tokenizers count the space before a word as part of it.
    while (blank := (starts < ends) & (kinds[starts] == _SPACE)).any():
        starts = starts + blank
    real = np.flatnonzero(starts < ends)
    start, last_end = starts[real[1:]], ends[real[:-1]]
    joined = (start == last_end) & (kinds[start] == _JOINS) & (kinds[last_end - 1] == _JOINS)
    word = np.full(len(starts), NO_WORD)
    word[real] = np.where(in_link[starts[real]], INSIDE_LINK, STARTS_WORD)
    word[real[1:][joined | (start < last_end)]] = CONTINUES_WORD
    return {"start": starts - base, "end": ends - base, "word": word}


def words_of(marks: Mapping[str, Ints], whole_links: bool) -> tuple[Ints, Ints]:
    """Each word's first token, which carries its tag, and the character where the word ends."""
    kinds = marks["word"]
    real = np.flatnonzero(kinds != NO_WORD)
    firsts = np.flatnonzero(np.isin(kinds[real], [STARTS_WORD, *[INSIDE_LINK] * (not whole_links)]))
    lasts = np.append(firsts, len(real))[1:] - 1
    return real[firsts], marks["end"][real[lasts]]
