"""The keys of the section `train`."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from textmill.spec.section import Columns, Section, listed
from textmill.spec.times import Duration

Device = Literal["auto", "cpu", "cuda"]
Method = Literal["finetune", "probe"]
Share = Annotated[float, Field(ge=0, lt=1)]


class Search(Section):
    """A search for better settings. A number alone is `trials`."""

    short_for = "trials"

    trials: int = Field(10, ge=1, le=1000)
    """The most trainings. The first has the file's own settings."""
    time: Duration | None = None
    """No trial starts once the others have taken this long."""
    learning_rate: tuple[PositiveFloat, PositiveFloat] | None = None
    """The lowest and the highest. Default: from a quarter to eight times the usual one."""
    epochs: tuple[PositiveInt, PositiveInt] | None = None
    """The fewest and the most. Default: as without a search."""
    model: Columns = []
    """Base models to try beside the pipeline's own."""
    method: Annotated[list[Method], BeforeValidator(listed)] = []
    """The methods to try. Default: `train.method`."""

    @model_validator(mode="after")
    def _ranges_rise(self) -> Self:
        if any(each and each[0] > each[1] for each in (self.learning_rate, self.epochs)):
            raise ValueError("a range has its lower end first")
        return self


class Split(Section):
    validation: Share = 0.1
    """The share held out for validation, unless `train.validation` is given."""
    test: Share = 0.1
    """The share held out for the test, unless `train.test` is given."""
    group: str | None = None
    """A column whose equal values stay in one split."""
    time: str | None = None
    """A date or number column. The latest rows are held out. Rows that arrive later are split by
    time among themselves, so some then train that are newer than earlier held-out ones.
    """

    @model_validator(mode="after")
    def _leaves_rows_to_train_on(self) -> Self:
        if self.validation + self.test >= 1:
            raise ValueError("the validation and test shares leave nothing to train on")
        return self


class Train(Section):
    from_: str = Field(alias="from", min_length=1)
    """A source's name, or a SELECT over sources. Rows with no text or no label are left out, and
    counted.
    """
    validation: str | None = None
    """The same form. Texts that are also trained on are counted. Default: split off `from`."""
    test: str | None = None
    """The same form. Default: split off `from`."""
    split: Split = Split()
    """How validation and test rows are split off."""
    method: Method = "finetune"
    """`probe` fits the head only, on the frozen encoder."""
    epochs: PositiveInt | None = None
    """Default: 2 from 7,500 rows; else 3, or up to 10 to reach 150 steps; 10 from random weights.
    """
    steps: PositiveInt | None = None
    """In place of `epochs`."""
    batch_size: PositiveInt | None = None
    """Default: 32, and 16 below 2,000 rows and for `tag`."""
    learning_rate: float | None = Field(None, gt=0)
    """The peak, between linear warm-up and decay. Default: by the model's width, 1e-4 at 384 and
    3.5e-5 at 768; from random weights, 0.128 / width.
    """
    warmup: float = Field(0.1, ge=0)
    """A share of the steps or, from 1 up, a number of steps."""
    patience: PositiveInt = 3
    """After this many evaluations with no gain, training stops at the end of the epoch."""
    evaluate_every: PositiveInt | None = None
    """In steps. Default: each epoch, or ten times in all for `embed` and `pretrain`."""
    snapshot_every: PositiveInt | None = None
    """Keep the weights after each such number of steps."""
    class_weights: dict[str, PositiveFloat] | None = None
    """By label, or `balanced` for the inverse of each one's share."""
    seed: int = Field(0, ge=0, lt=2**31)
    """For the order of rows, dropout, masks and new weights. Splits do not depend on it."""
    calibrate: bool = True
    """Whether to fit a classifier's or a tagger's probabilities to the validation rows."""
    search: Search | None = None
    """Try several settings, and keep the model that does best on the validation rows."""
    learning_curve: Annotated[list[Annotated[int, Field(ge=2)]], BeforeValidator(listed)] = []
    """Also train on so many rows, to see what more labels would bring."""
    track: Literal["wandb", "mlflow"] | None = None
    """Send the training curves there."""
    device: Device = "auto"
    """`cuda` is an error without a working GPU."""
    devices: int = Field(1, ge=1, le=64)
    """How many share each batch. With `auto`, at most the GPUs that the machine has."""
    compile: bool = False
    """Whether PyTorch compiles the encoder's layers first."""

    @field_validator("class_weights", mode="before")
    @classmethod
    def _balanced(cls, value: Any) -> Any:
        if isinstance(value, str) and value != "balanced":
            raise ValueError("give `balanced`, or a weight for each label")
        # No entries stand for `balanced`.
        return {} if value == "balanced" else value

    @model_validator(mode="after")
    def _one_length(self) -> Self:
        if self.epochs and self.steps:
            raise ValueError("give `epochs` or `steps`, not both")
        return self
