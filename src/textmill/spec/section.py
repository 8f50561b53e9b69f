"""What all sections of a pipeline file share."""

from typing import Annotated, Any, ClassVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator


def listed(value: Any) -> Any:
    """One value stands for a list of it."""
    return value if isinstance(value, list) else [value]


Columns = Annotated[list[Annotated[str, Field(min_length=1)]], BeforeValidator(listed)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    short_for: ClassVar[str | None] = None
    """The key whose value may stand in place of the whole section."""

    @model_validator(mode="before")
    @classmethod
    def _short_forms(cls, value: Any) -> Any:
        if cls.short_for and isinstance(value, str | int):
            return {cls.short_for: value}
        return {} if value is None else value
