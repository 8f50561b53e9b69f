"""What differs between task kinds: targets, loss, metrics and output columns.

Each kind is a folder, named as `task` names it, with `outputs.py`, which scoring uses and which
imports no torch, and `learning.py`, its torch half.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from textmill.models.objectives.learner import Learner
    from textmill.models.objectives.objective import Objective


def objective_class(task: str) -> type[Objective]:
    found: type[Objective] = import_module(f"{__name__}.{task}.outputs").Outputs
    return found


def learner_class(task: str) -> type[Learner]:
    found: type[Learner] = import_module(f"{__name__}.{task}.learning").Learning
    return found
