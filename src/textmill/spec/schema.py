"""The keys of a pipeline file. The text under each field is its reference."""

from __future__ import annotations

import codecs
import re
from datetime import datetime
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveInt,
    field_validator,
    model_validator,
)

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
    "class_metrics",
    "confusion",
    "data_check",
    "metrics",
    "models",
    "prediction_history",
    "predictions",
    "rejects",
    "runs",
    "splits",
    "training_log",
)

Columns = Annotated[
    list[Annotated[str, Field(min_length=1)]],
    BeforeValidator(lambda value: value if isinstance(value, list) else [value]),
]
Format = Literal[
    "csv",
    "tsv",
    "json",
    "jsonl",
    "parquet",
    "arrow",
    "xlsx",
    "lines",
    "documents",
    "conll",
    "duckdb",
    "sqlite",
]
Device = Literal["auto", "cpu", "cuda"]
Share = Annotated[float, Field(ge=0, lt=1)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _empty_section(cls, value: Any) -> Any:
        return {} if value is None else value


class Source(Section):
    path: str = Field(min_length=1)
    """A file, a folder or a glob; also inside an archive, or on the hub as `hf://...`."""
    format: Format | None = None
    """Default: from the file's extension."""
    delimiter: str | None = Field(None, min_length=1, max_length=1)
    """Default: the comma, semicolon or tab that the header uses."""
    quote: str | None = Field(None, max_length=1)
    """The quote character, or "" for none."""
    header: bool | None = None
    """Whether the first row names the columns. Default: yes, unless `columns` is given."""
    columns: Columns | None = None
    """Column names, for files with no header."""
    skip: int | None = Field(None, ge=0)
    """Lines to skip at the top of each file."""
    encoding: str = "utf-8"
    """Any encoding that Python knows."""
    sheet: str | None = None
    """Of a workbook. Default: its only sheet, or the only one with the pipeline's columns."""
    table: str | None = None
    """Of a database. Default: its only table."""
    types: dict[str, Literal["text", "integer", "number", "boolean", "date", "timestamp"]] = {}
    """Types for columns, in place of the ones that their values suggest."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, where values such as 1,234 do not show it."""
    dates: Literal["dmy", "mdy"] | None = None
    """The order of day and month, where values such as 03/04/2026 do not show it."""
    key: Columns = []
    """Of records with the same key, the one ingested last wins."""
    mode: Literal["append", "mirror"] | None = None
    """What a replaced or removed file does to its stored rows."""
    max_rejects: float = Field(0.01, ge=0, le=1)
    """The share of the records read in a run that may be unusable before the stage fails."""

    @property
    def has_header(self) -> bool:
        return not self.columns if self.header is None else self.header

    @model_validator(mode="before")
    @classmethod
    def _path_alone(cls, value: Any) -> Any:
        return {"path": value} if isinstance(value, str) else value

    @field_validator("delimiter", mode="before")
    @classmethod
    def _spelled_tab(cls, value: Any) -> Any:
        return "\t" if value in ("\\t", "tab") else value

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, value: str) -> str:
        try:
            "".encode(value)
        except LookupError:
            raise ValueError(f"{value!r} is not an encoding that Python knows") from None
        return codecs.lookup(value).name


class Split(Section):
    validation: Share = 0.1
    """The share held out for validation, unless `train.validation` is given."""
    test: Share = 0.1
    """The share held out for the test, unless `train.test` is given."""
    group: str | None = None
    """A column whose equal values stay in one split."""
    time: str | None = None
    """A column by which the latest rows are the ones held out."""

    @model_validator(mode="after")
    def _leaves_rows_to_train_on(self) -> Self:
        if self.validation + self.test >= 1:
            raise ValueError("the validation and test shares leave nothing to train on")
        return self


class Train(Section):
    from_: str = Field(alias="from", min_length=1)
    """A source's name, or a SELECT over sources."""
    validation: str | None = None
    """The same form. Default: split off `from`."""
    test: str | None = None
    """The same form. Default: split off `from`."""
    split: Split = Split()
    method: Literal["finetune", "probe"] = "finetune"
    """`probe` fits the head only, on the frozen encoder."""
    epochs: PositiveInt | None = None
    steps: PositiveInt | None = None
    batch_size: PositiveInt | None = None
    learning_rate: float | None = Field(None, gt=0)
    warmup: float = Field(0.1, ge=0)
    """A share of the steps or, from 1 up, a number of steps."""
    patience: PositiveInt = 3
    """Training stops after this many epochs with no gain."""
    seed: int = Field(0, ge=0, lt=2**31)
    device: Device = "auto"

    @model_validator(mode="after")
    def _one_length(self) -> Self:
        if self.epochs and self.steps:
            raise ValueError("give `epochs` or `steps`, not both")
        return self


class Export(Section):
    fidelity: Literal["exact", "high"] = "high"


class Score(Section):
    from_: str = Field(alias="from", min_length=1)
    """A source's name, or a SELECT over sources."""
    key: Columns = []
    """Columns that identify a row. A repeated key is an error."""
    schedule: str | None = None
    """When the `score` deployment runs, in cron notation."""
    timezone: str | None = None
    """The zone of the schedule, and of the clock in queries."""
    device: Device = "auto"

    @field_validator("schedule")
    @classmethod
    def _cron(cls, value: str | None) -> str | None:
        from cronsim import CronSim, CronSimError

        try:
            if value is not None:
                CronSim(value, datetime.now())
        except CronSimError as error:
            raise ValueError(f"{value!r} is not a cron schedule such as '0 2 * * *'") from error
        return value

    @field_validator("timezone")
    @classmethod
    def _zone(cls, value: str | None) -> str | None:
        try:
            if value is not None:
                ZoneInfo(value)
        except (ZoneInfoNotFoundError, ValueError, OSError) as error:
            raise ValueError(f"{value!r} is not a time zone such as Europe/Istanbul") from error
        return value


class Retrain(Section):
    new_labels: PositiveInt
    """Changed data retrains only once this many labelled rows are new or changed."""


class Spec(Section):
    name: str
    """Also the SQL schema of the pipeline."""
    task: Literal["classify"]
    model: str = Field(min_length=1)
    """A hub id or a folder."""
    revision: str | None = None
    """A branch, tag or commit of a hub model. Default: the main branch as it was at first use."""
    text: Columns = Field(["text"], min_length=1, max_length=2)
    """A column, or two for pairs."""
    label: str = "label"
    max_length: PositiveInt | None = None
    """In tokens. Default: chosen from the data and the model's limit."""
    warehouse: str | None = None
    """Default: TEXTMILL_WAREHOUSE, or `warehouse/` beside the file."""
    sources: dict[str, Source] = {}
    train: Train | None = None
    export: Export = Export()
    score: Score | None = None
    retrain: Retrain | None = None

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
        if self.retrain and not self.train:
            raise ValueError("`retrain` needs a `train` section")
        if self.train and self.label.lower() in (column.lower() for column in self.text):
            raise ValueError(f"the column {self.label!r} cannot be both the text and the label")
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
