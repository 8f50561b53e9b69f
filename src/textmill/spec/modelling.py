"""The keys that describe a model, its vocabulary and its pre-training."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, PositiveInt, model_validator

from textmill.spec.section import Columns, Section

_BUILT_IN_STEPS = ("nfkc", "lowercase", "thai_sentences", "thai_words", "japanese_words")


def _known_steps(steps: list[str]) -> list[str]:
    for step in steps:
        if step not in _BUILT_IN_STEPS and not re.fullmatch(r"\w+(\.\w+)*:\w+", step):
            raise ValueError(f"{step!r} is not module:function, or {', '.join(_BUILT_IN_STEPS)}")
    return steps


Steps = Annotated[Columns, AfterValidator(_known_steps)]


class Model(Section):
    short_for = "name"

    name: str | None = Field(None, min_length=1)
    """A hub id, a folder, `pipeline:NAME` or `pipeline:NAME@STEP`. It may stand alone."""
    layers: PositiveInt | None = None
    """With `width` and `heads`: a BERT that starts from random weights."""
    width: PositiveInt | None = None
    """Of its hidden states."""
    heads: PositiveInt | None = None
    """Of its attention."""

    def __str__(self) -> str:
        return self.name or f"BERT of {self.layers} layers, width {self.width}, {self.heads} heads"

    @model_validator(mode="after")
    def _name_or_shape(self) -> Self:
        shape = [self.layers, self.width, self.heads]
        if any(shape) if self.name else not all(shape):
            raise ValueError("give a model's name, or its `layers`, `width` and `heads`")
        if self.width and self.heads and self.width % self.heads:
            raise ValueError("`width` has to be a multiple of `heads`")
        return self


class Vocabulary(Section):
    short_for = "name"

    name: str | None = Field(None, min_length=1)
    """A model or a folder whose tokenizer to use."""
    train: Literal["wordpiece", "sentencepiece"] | None = None
    """Learn a vocabulary from the training texts."""
    size: int = Field(16_000, ge=50)
    """Of a vocabulary that is learned."""
    vocabulary: str | None = None
    """A file with a piece on each line. A piece's id is its line number, from 0."""
    sentencepiece: str | None = None
    """A SentencePiece model that splits texts into pieces. Default: WordPiece."""
    splitting: Literal["sentencepiece", "bert-th"] = "sentencepiece"
    """`bert-th` also tries the cheapest split by rank, as BERT-th's tokenizer does."""
    lowercase: bool = False
    """Whether to lower the case first. Accents and tone marks stay."""

    @model_validator(mode="before")
    @classmethod
    def _file_alone(cls, value: Any) -> Any:
        if isinstance(value, str) and value.endswith((".txt", ".vocab")):
            return {"vocabulary": value}
        return {"sentencepiece": value} if str(value).endswith(".model") else value

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if sum(map(bool, (self.name, self.train, self.vocabulary or self.sentencepiece))) != 1:
            raise ValueError("give one of `name`, `train`, or `vocabulary` and `sentencepiece`")
        if self.splitting == "bert-th" and not (self.vocabulary and self.sentencepiece):
            raise ValueError("`splitting: bert-th` needs `vocabulary` and `sentencepiece`")
        if self.name and self.lowercase:
            raise ValueError("a model's tokenizer stays as it is; use `prepare: lowercase`")
        return self


class Masking(Section):
    probability: float = Field(0.15, gt=0, lt=1)
    """The share of each sequence's tokens to predict."""
    whole_words: bool = False
    """Whether to hide all pieces of a word together."""
    max_per_sequence: PositiveInt | None = None
    """The most tokens to hide in one sequence."""
