"""The classes of a training set."""

import re
import unicodedata
from collections import defaultdict

import pyarrow as pa
import pyarrow.compute as pc

from textmill.errors import UserError
from textmill.models.batch import Ints
from textmill.progress import log
from textmill.warehouse.workspace import Workspace

_CLASSES_THAT_LOOK_LIKE_IDS = 100


def targets_of(labels: pa.ChunkedArray, classes: list[str]) -> Ints:
    """Each label's place among the classes, or -1 for a row with no label."""
    places = pc.index_in(labels, value_set=pa.array(classes, pa.string()))
    targets: Ints = places.fill_null(-1).cast(pa.int64()).to_numpy().copy()
    return targets


def find_classes(workspace: Workspace, column: str) -> list[str]:
    """The labels of `_examples`, in order, once they are known to be fit for training."""
    counts = dict(
        workspace.rows("select label, count_if(split = 'train') from _examples group by 1")
    )
    _refuse_variants(list(counts), column)
    learned, rows = sorted(label for label in counts if counts[label]), sum(counts.values())
    if len(learned) < 2:
        found = f"only the label {learned[0]!r}" if learned else "no row with a text and a label"
        raise UserError(f"The training rows have {found}. A classifier needs two classes or more.")
    if len(learned) > max(_CLASSES_THAT_LOOK_LIKE_IDS, rows / 2):
        raise UserError(
            f"The column {column!r} has {len(learned):,} different values in {rows:,} training "
            "rows, so it does not look like a class. Check `label`."
        )
    held_out = [
        row[0]
        for row in workspace.rows("select distinct label from _examples where split <> 'train'")
    ]
    if unseen := sorted(set(counts) - set(learned)):
        if not any(counts[label] for label in held_out):
            raise UserError(
                f"The held-out rows have the labels {unseen[:5]}, and the training rows "
                f"{learned[:5]}. Give both the same labels."
            )
        log.warning(
            "No training row has the label %s, so its held-out rows count as errors.", unseen[:10]
        )
    return sorted(counts)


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
