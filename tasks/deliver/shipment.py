"""The published rows as SQL: all of them, or how they differ from an earlier delivery."""

from collections.abc import Sequence

from textmill.errors import UserError
from textmill.tasks.context import Context
from textmill.tasks.deliver.targets import state_of
from textmill.tasks.score.columns import input_columns
from textmill.warehouse.manifest import Delivery, Manifest, Part, Predictions
from textmill.warehouse.queries import identifier, identifiers, query
from textmill.warehouse.views import predictions_view
from textmill.warehouse.workspace import Workspace

# One new line at the top of a file would change these in all of its rows.
_PLACE_IN_FILE = ("_file", "_row")


class Shipment:
    def __init__(self, context: Context, workspace: Workspace, manifest: Manifest) -> None:
        published, score = manifest.published, context.spec.score
        assert published and score
        self.workspace, self.parts, self._columns = workspace, published.parts, published.columns
        self.owner = f"textmill pipeline {manifest.name.lower()} {manifest.identity}"
        self.state = state_of(context, published)
        names = input_columns(published.columns, manifest.version(published.version).output_columns)
        self.key = [names[name.strip().casefold()] for name in score.key]
        left_out = [name for name in _PLACE_IN_FILE if name in names and name not in self.key]
        self._hidden = identifiers(["_row_hash", "_entry_hash", *(left_out if self.key else ())])
        rows = workspace.connection.sql(self.rows(self.parts))
        self.types = dict(zip(rows.columns, map(str, rows.types), strict=True))

    def rows(self, parts: Sequence[Part]) -> str:
        return self._shown(self.workspace.scan(parts))

    def _shown(self, stored_rows: str) -> str:
        table = Predictions(columns=self._columns, parts=[])
        return predictions_view([table], lambda _: stored_rows, self._hidden)

    def as_delivered(self) -> Delivery:
        return Delivery(state=self.state, columns=self._columns, parts=self.parts)

    def changes_since(self, earlier: Delivery) -> tuple[str, str]:
        """The new and changed rows, and the keys that are gone. Shared parts are not read."""

        def scan_of(ours: list[Part], theirs: list[Part]) -> str:
            shared = {part.name for part in theirs}
            own = [part for part in ours if part.name not in shared]
            return f"(from {self.workspace.scan(own or ours[:1])} where {bool(own)})"

        sides = {
            "added": scan_of(self.parts, earlier.parts),
            "removed": scan_of(earlier.parts, self.parts),
            "key": identifiers(self.key),
        }
        changed = query("deliver/changed_rows", **sides)
        return self._shown(f"({changed})"), query("deliver/gone_keys", **sides)

    def require_keys(self, rows: str) -> None:
        for name in self.key:
            if self.workspace.rows(f"from ({rows}) where {identifier(name)} is null limit 1"):
                raise UserError(
                    f"A row has no {name!r}, which `score.key` names and a table needs."
                )


def not_ours(place: object, owner: str | None) -> UserError:
    maker = (
        "is kept by another pipeline, or by one with another warehouse"
        if owner
        else "was not made by textmill"
    )
    return UserError(
        f"{place} {maker}, so it stays as it is. Name another in score.write_to, or remove it."
    )
