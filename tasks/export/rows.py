"""Picks the real rows that export calibrates and checks on."""

from dataclasses import dataclass

import duckdb
import pyarrow as pa

from textmill.errors import UserError
from textmill.tasks.context import Context
from textmill.tasks.export import samples
from textmill.tasks.features.examples import define_examples
from textmill.tasks.selection import named_texts
from textmill.warehouse.manifest import Manifest, TrainingSet
from textmill.warehouse.queries import query
from textmill.warehouse.workspace import Workspace

_MOST_BYTES = 20_000_000
_GROWTH_BETWEEN_STUDENTS = 4


@dataclass(frozen=True)
class RealRows:
    unseen: pa.Table
    """Validation rows and rows to be scored, in an order as good as random.

    The column `labelled` marks those of the validation and test splits.
    """
    trained_on: pa.Table

    @property
    def suffice_for_int8(self) -> bool:
        return samples.enough_for_int8(len(self.unseen), len(self.trained_on))

    def suffice_for_a_student(self, rows_at_last_try: int) -> bool:
        has_grown = len(self.unseen) >= _GROWTH_BETWEEN_STUDENTS * rows_at_last_try
        return has_grown and samples.enough_for_a_student(len(self.unseen), len(self.trained_on))

    @property
    def may_grow(self) -> bool:
        """Whether a later student could be given several times as many."""
        limits = samples.MOST_UNSEEN_ROWS_FOR_A_STUDENT, _MOST_BYTES / 2
        sizes = len(self.unseen), self.unseen.nbytes
        return all(
            _GROWTH_BETWEEN_STUDENTS * size < limit
            for size, limit in zip(sizes, limits, strict=True)
        )


def pick_rows(
    context: Context, workspace: Workspace, manifest: Manifest, training_set: TrainingSet | None
) -> RealRows:
    texts = context.text_columns
    nothing = "select " + named_texts(["''"] * (1 + context.spec.pairs))
    if training_set:
        define_examples(context, workspace, training_set.examples)
    else:
        empty = f"select *, null::uuid as text_hash, '' as split from ({nothing}) limit 0"
        workspace.define("_inputs", empty)
    workspace.define(
        "_to_score", _rows_to_score(context, workspace, manifest) or f"{nothing} limit 0"
    )
    fast = context.spec.export.fidelity == "fast"
    most = samples.MOST_UNSEEN_ROWS_FOR_A_STUDENT if fast else samples.MOST_UNSEEN_ROWS

    def first(rows: str, least: int) -> pa.Table:
        limits = {"least": least, "most": most if fast else least, "most_bytes": _MOST_BYTES}
        return workspace.table(query("export/first_rows", rows=rows, texts=texts, **limits))

    return RealRows(
        first(query("export/unseen_rows", texts=texts, limit=most), samples.MOST_UNSEEN_ROWS),
        first(
            f"select {texts}, text_hash from _inputs where split = 'train'",
            samples.LEAST_LESSON_ROWS,
        ),
    )


def _rows_to_score(context: Context, workspace: Workspace, manifest: Manifest) -> str | None:
    """None where there are none yet. A fault in them is for the score stage to report."""
    selection = context.selections.get("score.from")
    if not selection or not all(name in manifest.sources for name in selection.sources):
        return None
    try:
        texts = selection.bind(workspace, manifest, "_score_from").texts(context.spec.scored_text)
        part = workspace.write(f"select {named_texts(texts)} from _score_from")
    except (UserError, duckdb.DataError, duckdb.InvalidInputException):
        return None
    return f"from {workspace.scan([part])}"
