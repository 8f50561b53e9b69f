"""The keys of a pipeline file. The text under each field is its reference."""

from __future__ import annotations

import re
from functools import reduce
from typing import Annotated, Any, Literal, Self, cast

from pydantic import (
    Field,
    PositiveInt,
    field_validator,
    model_validator,
)

from textmill.spec.modelling import Masking, Model, Steps, Vocabulary
from textmill.spec.operations import Notify, Promote, Retrain
from textmill.spec.places import Cluster, Places
from textmill.spec.section import Columns, Section
from textmill.spec.source import Source
from textmill.spec.times import Cron, Zone
from textmill.spec.training import Device, Train

_NAME = re.compile(r"[^\W\d_][\w-]{0,62}")
_DUCKDB_SCHEMAS = {
    "catalog",
    "information_schema",
    "main",
    "memory",
    "pg_catalog",
    "system",
    "temp",
}
OUR_VIEWS = (
    "baselines",
    "class_metrics",
    "confusion",
    "data_check",
    "disagreements",
    "drift",
    "label_issues",
    "learning_curve",
    "live_metrics",
    "matches",
    "metrics",
    "models",
    "prediction_history",
    "predictions",
    "rejects",
    "review_queue",
    "runs",
    "splits",
    "training_log",
    "trials",
)

_TASKS_OF_KEY = {
    "pooling": ("classify", "multilabel", "regress", "embed"),
    "long_text": ("classify", "multilabel", "regress", "embed"),
    "label": ("classify", "multilabel", "regress", "embed", "tag"),
    **dict.fromkeys(("normalize", "prompt", "loss", "margin", "distance"), ("embed",)),
    **dict.fromkeys(("masking", "next_sentence"), ("pretrain",)),
    "train.method": ("classify", "multilabel", "regress"),
    "train.class_weights": ("classify", "multilabel", "tag"),
    "train.calibrate": ("classify", "multilabel"),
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


class Match(Section):
    against: str = Field(min_length=1)
    """The candidates: a source's name, or a SELECT over sources."""
    top: int = Field(1, ge=1, le=1000)
    """How many candidates each row gets, up to 1,000."""
    within: Columns = []
    """Columns in which a row and its candidates have to be equal."""
    min_similarity: float = Field(-1, ge=-1, le=1)
    """The least cosine of a match."""
    text: str | None = None
    """The candidates' column. Default: the one that is scored."""
    key: Columns = []
    """Columns that identify a candidate. Default: `score.key`."""


class Score(Section):
    from_: str = Field(alias="from", min_length=1)
    """A source's name, or a SELECT over sources."""
    text: Columns = []
    """Where the rows to score name their texts otherwise. Default: `text`."""
    match: Match | None = None
    """For `embed`: find each row's nearest candidates."""
    key: Columns = []
    """Columns that identify a row. A repeated key is an error."""
    schedule: Cron | None = None
    """When `serve` and the deployments score."""
    timezone: Zone | None = None
    """The zone of the schedules, and of the clock in queries. Default for schedules: UTC."""
    device: Device = "auto"
    """`cuda` never falls back to the CPU."""
    cluster: Cluster | None = None
    """Dask workers to score on."""
    write_to: Places = []
    """Places that keep a copy of `predictions`."""
    min_precision: float | None = Field(None, gt=0, lt=1)
    """Rows whose confidence is too low for this precision on the validation rows are `unsure`."""
    rescore: Literal["all", "new"] = "all"
    """Which rows a newly promoted version scores."""
    checks: dict[str, Annotated[str, Field(min_length=1)]] = {}
    """SQL assertions, by name or as a list. If one fails, nothing is published."""

    @field_validator("checks", mode="before")
    @classmethod
    def _named_by_their_text(cls, value: Any) -> Any:
        listed = [value] if isinstance(value, str) else value
        return {str(each): each for each in listed} if isinstance(listed, list) else value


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

    @field_validator("name")
    @classmethod
    def _usable_as_schema(cls, name: str) -> str:
        return check_pipeline_name(name)

    @field_validator("sources")
    @classmethod
    def _usable_as_views(cls, sources: dict[str, Source]) -> dict[str, Source]:
        taken = set(OUR_VIEWS)
        for name in sources:
            _check_name(name)
            if name.lower() in taken:
                raise ValueError(f"the name {name!r} is taken by another view; choose another")
            taken.add(name.lower())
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
            *parents, name = key.split(".")
            section = reduce(
                lambda found, parent: getattr(found, parent, None), parents, cast(Any, self)
            )
            if section and name in section.model_fields_set and self.task not in tasks:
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
        search = self.train and self.train.search
        if (
            search
            and search.model
            and (self.tokenizer or self.prepare is not None or not self.model.name)
        ):
            raise ValueError(
                "`train.search.model` is for checkpoints with no `tokenizer` or `prepare`"
            )
        if search and search.model and self.task == "pretrain":
            raise ValueError("models with other vocabularies cannot be compared in `pretrain`")
        if self.score and self.score.min_precision and not self.train:
            raise ValueError("`score.min_precision` needs the validation rows of a `train` section")
        if self.pooling and not self.train and self.task != "embed":
            raise ValueError("a classifier's `pooling` can only be chosen in training")
        return self


def check_pipeline_name(name: str) -> str:
    _check_name(name)
    if name.lower() in _DUCKDB_SCHEMAS:
        raise ValueError(f"DuckDB uses the name {name!r} itself; choose another")
    return name


def _check_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        raise ValueError(
            f"{name!r} must start with a letter and have up to 63 letters, digits, _ and -"
        )
