"""One YAML file turns raw text into a fine-tuned encoder and a SQL table of predictions."""

import os
from typing import TYPE_CHECKING, Any

from textmill.errors import TextmillError, UserError
from textmill.telemetry import TELEMETRY_OFF

if TYPE_CHECKING:
    from textmill.pipeline import Pipeline

__all__ = ["Pipeline", "TextmillError", "UserError"]

for _name, _value in TELEMETRY_OFF.items():
    os.environ.setdefault(_name, _value)

# PyTorch's threads spin while they wait. With the usual, longer spin, a training slows twentyfold
# as soon as another process, such as a scoring run, takes a core.
os.environ.setdefault("GOMP_SPINCOUNT", "10000")


def __getattr__(name: str) -> Any:
    if name == "Pipeline":
        from textmill.pipeline import Pipeline

        return Pipeline
    raise AttributeError(f"module 'textmill' has no attribute {name!r}")
