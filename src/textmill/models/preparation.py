"""What a text goes through before the tokenizer. It is stored in the model's folder."""

from __future__ import annotations

import types
import unicodedata
from collections.abc import Callable
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from textmill.errors import UserError
from textmill.models.pieces import BertThaiSplitter, sentencepiece_splitter

FOLDER = "preparation"
SENTENCEPIECE_FILE, VOCABULARY_FILE = "sentencepiece.model", "vocabulary.txt"
_RECIPE_FILE = "recipe.json"

Step = Callable[[str], str]


class Recipe(BaseModel):
    steps: list[str] = []
    splitting: Literal["sentencepiece", "bert-th"] | None = None
    """If set, a last step writes the text as pieces with spaces between them."""

    @classmethod
    def read(cls, model: Path) -> Recipe:
        path = model / FOLDER / _RECIPE_FILE
        return cls.model_validate_json(path.read_bytes()) if path.exists() else cls()

    def write(self, model: Path) -> None:
        (model / FOLDER).mkdir(exist_ok=True)
        (model / FOLDER / _RECIPE_FILE).write_text(self.model_dump_json(), "utf-8")


def is_code(step: str) -> bool:
    return ":" in step


def code_file(step: str) -> str:
    return f"{step.partition(':')[0]}.py"


def require(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise UserError(
            f"This model's text preparation needs {error.name}. Install textmill's extra "
            f"`{extra}`: pip install '.[{extra}]'"
        ) from None


def _thai_words(text: str) -> str:
    split = require("pythainlp.tokenize", "thai").word_tokenize
    return "\n".join(" ".join(split(line, keep_whitespace=False)) for line in text.splitlines())


def _thai_sentences(text: str) -> str:
    split = require("pythainlp.tokenize", "thai").sent_tokenize
    return "\n".join(each for line in text.splitlines() for each in split(line))


@cache
def _mecab() -> Any:
    return require("fugashi", "japanese").Tagger("-Owakati")


def _japanese_words(text: str) -> str:
    # MeCab takes a NUL for the end of the text.
    return "\n".join(_mecab().parse(line.replace("\0", " ")) for line in text.splitlines())


_BUILT_IN: dict[str, Step] = {
    "nfkc": lambda text: unicodedata.normalize("NFKC", text),
    "lowercase": str.lower,
    "thai_sentences": _thai_sentences,
    "thai_words": _thai_words,
    "japanese_words": _japanese_words,
}


def _users_step(step: str, folder: Path) -> Step:
    """From the copy that the model has, or else from an installed module."""
    name, _, function_name = step.partition(":")
    try:
        if (path := folder / code_file(step)).exists():
            module = types.ModuleType(name)
            exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
        else:
            module = import_module(name)
        function = getattr(module, function_name)
    except Exception as error:
        raise UserError(f"Cannot load {step} of `prepare`: {error!r}") from error

    def checked(text: str) -> str:
        try:
            prepared = function(text)
        except Exception as error:
            raise UserError(f"{step} failed on {text[:60]!r}: {error!r}") from error
        if not isinstance(prepared, str):
            raise UserError(f"{step} has to return a text, but gave {prepared!r:.60}.")
        return prepared

    return checked


class Preparation:
    def __init__(self, model: Path) -> None:
        recipe, folder = Recipe.read(model), model / FOLDER
        self._steps = [
            _users_step(step, folder) if is_code(step) else _BUILT_IN[step] for step in recipe.steps
        ]
        self._split: Callable[[str], list[str]] | None = None
        if recipe.splitting:
            library = require("sentencepiece", "sentencepiece")
            self._split = sentencepiece_splitter(library, folder / SENTENCEPIECE_FILE)
            if recipe.splitting == "bert-th":
                self._split = BertThaiSplitter(self._split, folder / VOCABULARY_FILE)

    def apply_steps(self, text: str) -> str:
        for step in self._steps:
            text = step(text)
        return text

    def as_pieces(self, text: str) -> str:
        return " ".join(self._split(text)) if self._split else text

    def from_pieces(self, text: str) -> str:
        return text.replace(" ", "").replace("▁", " ").strip() if self._split else text
