"""The likely text, label and key among a table's columns, and a model for the texts' script."""

import re
import unicodedata
from collections import Counter
from pathlib import PurePosixPath

from textmill.tasks.init.profile import Column, Profile

_TEXT = re.compile(r"texts?|sentence|comment|review|body|content|message|tweet|description")
_PAIRS = [
    ("anchor", "positive", "negative"),
    ("anchor", "positive"),
    ("sentence1", "sentence2"),
    ("premise", "hypothesis"),
    ("premise", "hypo"),
    ("question1", "question2"),
    ("question", "sentence"),
    ("text1", "text2"),
    ("text_a", "text_b"),
    ("query", "passage"),
]
_LABELS = (
    *("label", "gold_label", "category", "class", "target", "intent", "sentiment", "topic"),
    *("rating", "stars", "point", "score"),
)
_KEY = re.compile(r"(.*[_ ])?(id|key|uuid|guid|idx|index)|(?-i:.*[a-z]I[Dd])", re.IGNORECASE)
_MOST_CLASSES = 100
# Half stars are still classes.
_MOST_STEPS = 11
_ENGLISH_WORDS = {"the", "and", "of", "to", "is", "it", "my", "you", "that", "for", "with", "this"}


def texts(profile: Profile) -> list[Column]:
    by_name = {column.name.lower(): column for column in profile.columns if column.is_text}
    for pair in _PAIRS:
        if set(pair) <= set(by_name):
            return [by_name[name] for name in pair]
    varied = [
        each for each in by_name.values() if each.distinct > min(_MOST_CLASSES, each.filled / 4)
    ]
    ranked = sorted(
        varied or by_name.values(),
        key=lambda each: (not _TEXT.fullmatch(each.name.lower()), -each.mean_length * each.filled),
    )
    if profile.options.get("header") is False and len(ranked) > 1:
        # With no names to go by, two texts of like length are a pair.
        first, second = ranked[:2]
        if second.mean_length > max(20, 0.4 * first.mean_length):
            return [each for each in profile.columns if each in (first, second)]
    return ranked[:1]


def task_and_label(profile: Profile, taken: list[Column]) -> tuple[str, Column | None]:
    if taken[0].name.lower() == "anchor":
        return "embed", None
    others = [each for each in profile.columns if each not in taken]
    for column in others:
        name, is_list = column.name.lower(), column.type.endswith("[]")
        if name == "entities" or (is_list and re.search(r"\b[BI]-\w", column.sample)):
            return "tag", column
        joined = name == "labels" and re.search("[,;|]", column.sample)
        if joined or (is_list and name in (*_LABELS, "labels", "tags", "categories", "topics")):
            return "multilabel", column
    found = _class(profile, taken)
    for column in others:
        is_likely = column.name.lower() in _LABELS or not found or found.name.lower() not in _LABELS
        if is_likely and column.type == "DOUBLE" and column.distinct > _MOST_STEPS:
            return "regress", column
    return "classify", found


def splits(profile: Profile) -> dict[str, list[str]]:
    """The files of each split, where their names tell."""
    words = {"from": "train", "validation": "val|valid|validation|dev", "test": "test"}
    found = {
        split: [
            file
            for file in profile.files
            if re.search(rf"(?<![a-z])({word})(?![a-z])", PurePosixPath(file).name.lower())
        ]
        for split, word in words.items()
    }
    named = {split: files for split, files in found.items() if files}
    return named if "from" in named and len(named) > 1 else {}


def _class(profile: Profile, taken: list[Column]) -> Column | None:
    def rank(column: Column) -> tuple[int, int, int]:
        name = column.name.lower()
        return (
            _LABELS.index(name) if name in _LABELS else len(_LABELS),
            -column.filled,
            column.classes,
        )

    def fits(column: Column) -> bool:
        named = column.name.lower() in _LABELS
        most = max(column.filled / 3, 3) if named else min(column.filled / 3, _MOST_CLASSES)
        return column not in taken and 2 <= column.classes <= most and column.mean_length < 80

    return min(filter(fits, profile.columns), key=rank, default=None)


def key(profile: Profile, taken: list[Column]) -> Column | None:
    unique = (
        each for each in profile.columns if each.distinct == profile.rows and each not in taken
    )
    return next((each for each in unique if _KEY.fullmatch(each.name)), None)


def model(sample: str) -> tuple[str, str]:
    """A base model, and why."""
    scripts = Counter(unicodedata.name(each, "?").split()[0] for each in sample if each.isalpha())
    letters, words = max(scripts.total(), 1), re.findall(r"\w+", sample.lower())
    english = sum(word in _ENGLISH_WORDS for word in words) / max(len(words), 1)
    if scripts["LATIN"] / letters > 0.99 and english > 0.08:
        return "sentence-transformers/all-MiniLM-L6-v2", "The texts look English."
    # Japanese addresses and names have few kana, but Chinese has none.
    kana = scripts["HIRAGANA"] + scripts["KATAKANA"]
    if scripts["CJK"] / letters > 0.5 and kana / letters < 0.002:
        return "google-bert/bert-base-chinese", "The texts look Chinese."
    return (
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        "It knows over 50 languages.",
    )
