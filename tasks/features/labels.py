"""The classes of a training set."""

import re
import unicodedata
from collections import Counter, defaultdict

from textmill.errors import UserError
from textmill.models.objectives import objective_class
from textmill.models.objectives.objective import Objective
from textmill.progress import log
from textmill.spec.schema import Spec
from textmill.warehouse.workspace import Workspace

_CLASSES_THAT_LOOK_LIKE_IDS = 100
_LEAST_CLASSES = {"classify": 2, "multilabel": 1, "tag": 1}


def names_in(objective: type[Objective], label: str) -> list[str]:
    try:
        return list(objective.names_in(label))
    except ValueError as error:
        raise UserError(f"The label {label[:200]} {error}.") from None


def count_classes(workspace: Workspace, spec: Spec) -> dict[str, int]:
    """Each class of `_examples`, in order, with its training rows, once they are fit to train."""
    objective, counts, held_out = objective_class(spec.task), Counter[str](), set[str]()
    labels = (
        "select label, count_if(split = 'train'), count(*) from _examples group by 1 order by 1"
    )
    for label, trained, rows in workspace.rows(labels):
        names = names_in(objective, label)
        for name in names:
            counts[name] += trained
        held_out.update(names if rows > trained else ())
    if not workspace.value("select count(*) from _examples where split = 'train'"):
        raise UserError("The training rows have no row with a text and a label.")
    if least := _LEAST_CLASSES.get(spec.task):
        _check_classes(counts, held_out, least, spec.label)
    return {name: counts[name] for name in sorted(counts)}


def _check_classes(counts: dict[str, int], held_out: set[str], least: int, column: str) -> None:
    _refuse_variants(list(counts), column)
    learned, rows = sorted(label for label in counts if counts[label]), sum(counts.values())
    if len(learned) < least:
        found = f"only the label {learned[0]!r}" if learned else "no label"
        raise UserError(f"The training rows have {found}. This task needs {least} or more.")
    if len(learned) > max(_CLASSES_THAT_LOOK_LIKE_IDS, rows / 2):
        raise UserError(
            f"The column {column!r} has {len(learned):,} different values in {rows:,} training "
            "rows, so it does not look like a class. Check `label`."
        )
    if unseen := sorted(set(counts) - set(learned)):
        if not any(counts[label] for label in held_out):
            raise UserError(
                f"The held-out rows have the labels {unseen[:5]}, and the training rows "
                f"{learned[:5]}. Give both the same labels."
            )
        log.warning(
            "No training row has the label %s, so its held-out rows count as errors.", unseen[:10]
        )


def _refuse_variants(labels: list[str], column: str) -> None:
    spellings = defaultdict(list)
    for label in sorted(labels):
        folded = unicodedata.normalize("NFKC", label).casefold()
        spellings[re.sub(r"^(-?\d+)\.0+$", r"\1", folded)].append(label)
    for variants in spellings.values():
        if len(variants) > 1:
            raise UserError(
                f"The labels {' and '.join(map(repr, variants))} differ only in case, width or "
                "spelling, and would be separate classes. Fix the data, or merge them in the "
                f"query, as in `select * replace (lower({column}) as {column}) from ...`."
            )
