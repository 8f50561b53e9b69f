"""The keys of a pipeline file. The text under each field is its reference."""

from __future__ import annotations

from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveInt, field_validator, model_validator

from textmill.spec.modelling import Masking, Model, Steps, Vocabulary
from textmill.spec.names import check_pipeline_name, check_source_names
from textmill.spec.operations import Notify, Promote, Retrain
from textmill.spec.scoring import Score
from textmill.spec.section import Columns, Section
from textmill.spec.source import Source
from textmill.spec.training import Train

_TASKS_OF_KEY = {
    "pooling": ("classify", "multilabel", "regress", "embed"),
    "long_text": ("classify", "multilabel", "regress", "embed"),
    "label": ("classify", "multilabel", "regress", "embed", "tag"),
    **dict.fromkeys(("normalize", "prompt", "loss", "margin", "distance"), ("embed",)),
    **dict.fromkeys(("masking", "next_sentence"), ("pretrain",)),
    "train.method": ("classify", "multilabel", "regress"),
    "train.class_weights": ("classify", "multilabel", "tag"),
    "train.calibrate": ("classify", "multilabel", "tag"),
    "train.search.method": ("classify", "multilabel", "regress"),
    "score.match": ("embed",),
    "score.min_precision": ("classify",),
    "retrain.metric_below": ("classify", "multilabel", "regress", "tag"),
    "promote.per_class": ("classify", "multilabel", "tag"),
}
_OTHER_LABELS = {
    "multilabel": ("labels",),
    "regress": ("score",),
    "embed": ("score",),
    "tag": ("tags", "entities"),
}
_MOST_TEXTS = {"embed": 3, "tag": 1, "pretrain": 1}

Task = Literal["classify", "multilabel", "regress", "tag", "embed", "pretrain"]
Variable = Annotated[str, Field(pattern=r"^[A-Za-z_]\w*$")]


class Export(Section):
    fidelity: Literal["exact", "high", "fast"] = "high"
    """How far the graph that ships may be from the fp32 model."""


class Spec(Section):
    name: str
    """The pipeline's SQL schema: a letter, then letters, digits, `_` and `-`. Files with one name
    and one warehouse are one pipeline.
    """
    task: Task
    """What the model learns."""
    model: Model
    """The model to start from, or the shape of a new one."""
    revision: str | None = None
    """A branch, tag or commit of a hub model. Default: the main branch as it was at first use."""
    text: Columns = Field(["text"], min_length=1)
    """A column, or two for pairs. For `embed`, up to three: anchor, positive and negative."""
    label: str = "label"
    """The column to learn."""
    max_length: PositiveInt | None = None
    """In tokens. Default: chosen from the data and the model's limit."""
    long_text: Literal["truncate", "head_tail", "windows"] | None = None
    """What happens to a text that is over `max_length`. Default: `truncate`."""
    tokenizer: Vocabulary | None = None
    """Default: the model's own."""
    prepare: Steps | None = None
    """Steps that each text goes through before the tokenizer. Default: the model's own."""
    pooling: Literal["mean", "cls", "max"] | None = None
    """How the tokens' vectors become one. Default: the model's own, or `mean`."""
    normalize: bool | None = None
    """Whether embeddings have length 1. Default: as in the model, or yes."""
    prompt: str | None = None
    """Put before each text. Default: the model's own."""
    loss: Literal["in_batch", "triplet", "cosine"] | None = None
    """Default: `cosine` for pairs with a score, and else `in_batch`."""
    margin: float = Field(0.2, gt=0)
    """Of the triplet loss."""
    distance: Literal["cosine", "euclidean", "manhattan"] = "cosine"
    """Of the triplet loss."""
    masking: Masking = Masking()
    """For `pretrain`: which tokens to hide."""
    next_sentence: bool = False
    """For `pretrain`: also learn whether a sequence's second half is its own."""
    warehouse: str | None = None
    """Default: `TEXTMILL_WAREHOUSE`, or `warehouse/` beside the file. Pipelines can share one."""
    sources: dict[str, Source] = {}
    """By name. Each becomes a view."""
    train: Train | None = None
    """Leave it out to score with `model` as it is."""
    export: Export = Export()
    """How the model becomes a graph."""
    score: Score | None = None
    """The rows to predict for. With neither this nor `train`, a pipeline only ingests."""
    retrain: Retrain | None = None
    """When changed data retrains. Default: at once."""
    promote: Promote | None = None
    """What a new version has to reach."""
    notify: Notify | None = None
    """Where alerts go."""
    secrets: dict[Variable, Annotated[str, Field(pattern=r"^[a-z0-9-]+$")]] = {}
    """By environment variable: the Prefect secret that supplies it where it is not set."""

    @property
    def pairs(self) -> bool:
        """Whether the model reads two texts at once."""
        return len(self.text) == 2 and self.task != "embed"

    @property
    def timezone(self) -> str | None:
        return self.score.timezone if self.score else None

    @property
    def scored_text(self) -> list[str]:
        return (self.score and self.score.text) or self.text[: 1 + self.pairs]

    @property
    def embedded_text(self) -> list[str]:
        """The columns that `embed` trains on. The last of three may be missing."""
        return self.text if len(self.text) > 1 else ["anchor", "positive", "negative"]

    @property
    def label_names(self) -> list[str]:
        """The first of these columns that the rows have is the label."""
        given = "label" in self.model_fields_set
        return [self.label, *(() if given else _OTHER_LABELS.get(self.task, ()))]

    @property
    def modelling(self) -> dict[str, Any]:
        """The settings that shape the network or its inputs, for fingerprints."""
        keys = {"max_length", "long_text", "next_sentence", *_TASKS_OF_KEY} - {"label"}
        return {"task": self.task, **self.model_dump(include=keys, exclude_defaults=True)}

    def _is_given(self, key: str) -> bool:
        *parents, name = key.split(".")
        section: Section | None = self
        for parent in parents:
            section = getattr(section, parent, None)
        return section is not None and name in section.model_fields_set

    @field_validator("name")
    @classmethod
    def _usable_as_schema(cls, name: str) -> str:
        return check_pipeline_name(name)

    @field_validator("sources")
    @classmethod
    def _usable_as_views(cls, sources: dict[str, Source]) -> dict[str, Source]:
        check_source_names(sources)
        return sources

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for name in ("retrain", "promote"):
            if getattr(self, name) and not self.train:
                raise ValueError(f"`{name}` needs a `train` section")
        if self.retrain and (self.retrain.drift or self.retrain.metric_below) and not self.score:
            raise ValueError("`retrain.drift` and `retrain.metric_below` need a `score` section")
        if self.task == "embed" and self.score and self.score.rescore == "new":
            raise ValueError("two versions' embeddings cannot be compared, so `rescore` is `all`")
        if self.train and self.label.lower() in (column.lower() for column in self.text):
            raise ValueError(f"the column {self.label!r} cannot be both the text and the label")
        for key, tasks in _TASKS_OF_KEY.items():
            if self._is_given(key) and self.task not in tasks:
                raise ValueError(f"`{key}` is for the tasks {', '.join(tasks)}, not {self.task}")
        if self.task == "tag" and self.prepare:
            raise ValueError("`tag` takes no `prepare`: its spans are places in the text as it was")
        if self.loss != "triplet" and {"margin", "distance"} & self.model_fields_set:
            raise ValueError("`margin` and `distance` are for `loss: triplet`")
        return self

    @model_validator(mode="after")
    def _texts_fit(self) -> Self:
        if len(self.text) > (most := _MOST_TEXTS.get(self.task, 2)):
            raise ValueError(f"`text` may name {most} column{'s' * (most > 1)} for {self.task}")
        if len(self.scored_text) != 1 + self.pairs:
            raise ValueError(f"`score.text` has to name {'two columns' if self.pairs else 'one'}")
        if self.pairs and self.long_text not in (None, "truncate"):
            raise ValueError(f"`long_text: {self.long_text}` is for single texts, not pairs")
        return self

    @model_validator(mode="after")
    def _model_fits(self) -> Self:
        if not self.model.name and not self.train:
            raise ValueError("a model with random weights needs a `train` section")
        if self.model.name and self.tokenizer and self.tokenizer.train:
            raise ValueError(
                "a checkpoint knows only its own vocabulary, so `tokenizer.train` needs a `model` "
                "with `layers`, `width` and `heads`"
            )
        if self.train and self.train.search and self.train.search.model:
            if self.tokenizer or self.prepare is not None or not self.model.name:
                raise ValueError(
                    "`train.search.model` is for checkpoints with no `tokenizer` or `prepare`"
                )
            if self.task == "pretrain":
                raise ValueError("models with other vocabularies cannot be compared in `pretrain`")
        if self.score and self.score.min_precision and not self.train:
            raise ValueError("`score.min_precision` needs the validation rows of a `train` section")
        if self.pooling and not self.train and self.task != "embed":
            raise ValueError("a classifier's `pooling` can only be chosen in training")
        return self
