"""A comparison with fp32, in a form that adds up over runs."""

from __future__ import annotations

import math

from pydantic import BaseModel


class Tally(BaseModel):
    rows: int = 0
    answers: float = 0
    """One for each row, or the labels or entities of both sides together."""
    changed: float = 0
    difference: float = 0.0
    squared_difference: float = 0.0

    def __add__(self, other: Tally) -> Tally:
        return Tally(**{name: value + getattr(other, name) for name, value in self})

    @property
    def same_answer(self) -> float:
        return 1 - self.changed / self.answers if self.answers else 1.0

    @property
    def mean_difference(self) -> float:
        return self.difference / self.rows

    @property
    def standard_error(self) -> float:
        """Of `mean_difference`."""
        variance = max(self.squared_difference / self.rows - self.mean_difference**2, 0)
        return math.sqrt(variance / self.rows)

    def __str__(self) -> str:
        return (
            f"{self.same_answer:.2%} agreement with fp32 on {self.rows:,} rows, "
            f"mean difference {self.mean_difference:.4f}"
        )
