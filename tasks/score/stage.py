"""The score stage: compute what is missing, check it, and publish the table."""

from contextlib import ExitStack

from textmill.errors import UserError
from textmill.models.engine import require_device
from textmill.models.scorer import Scorer
from textmill.progress import log
from textmill.tasks.context import Context, Outcome
from textmill.tasks.score.check import accept_or_discard
from textmill.tasks.score.outputs import compute, stage_pending, unscored
from textmill.tasks.score.publish import publish
from textmill.tasks.score.selected import Selected, select_rows
from textmill.warehouse.manifest import Manifest, Version
from textmill.warehouse.workspace import Workspace

_LONG_RESCORE_ROWS = 50_000


def run(context: Context) -> Outcome:
    """After a promotion, a long re-score runs outside the scoring lock.

    New rows are first published with the version that readers see, by this run and by any other
    that starts meanwhile. The table changes versions in one commit, once the re-score is complete.
    """
    store = context.store
    with Workspace.open(store) as workspace, ExitStack() as rescoring:
        scoring = _Scoring(context, workspace)
        with store.lock("score"):
            manifest = scoring.select()
            live, shown = _live(context, manifest), _still_usable(context, manifest)
            if shown in (None, live):
                return scoring.publish(live)
            may_rescore = rescoring.enter_context(store.lock("rescore", wait=False))
            backlog = workspace.value(
                f"select count(*) {unscored(workspace, manifest.version(live))}"
            )
            if may_rescore and backlog <= _LONG_RESCORE_ROWS:
                return scoring.publish(live)
            assert shown
            outcome = scoring.publish(shown)
        if not may_rescore:
            log.info("score: another run is re-scoring with version %d", live)
            return outcome
        log.info(
            "score: re-scoring with version %d; readers see version %d until then", live, shown
        )
        scoring.complete_outputs(live)
        with store.lock("score"):
            return scoring.publish(_live(context, scoring.select()))


def _live(context: Context, manifest: Manifest) -> int:
    if not manifest.live or not _fits(context, manifest.version(manifest.live)):
        raise UserError(
            "No live model is for this `task` and number of `text` columns. Run `textmill run`."
        )
    return manifest.live


def _fits(context: Context, version: Version) -> bool:
    spec = context.spec
    return (version.task, len(version.text_columns)) == (spec.task, len(spec.scored_text))


def _still_usable(context: Context, manifest: Manifest) -> int | None:
    """The version that readers see, if it has the live one's inputs and outputs."""
    published = manifest.published
    shown = published and manifest.version(published.version)
    if not shown or not context.has_folder(shown.folder):
        return None
    live = manifest.version(_live(context, manifest))
    alike = (shown.text_columns, shown.output_columns) == (live.text_columns, live.output_columns)
    return shown.version if alike and _fits(context, shown) else None


class _Scoring:
    def __init__(self, context: Context, workspace: Workspace) -> None:
        assert context.spec.score
        self._context, self._workspace = context, workspace
        self._device, self._match = context.spec.score.device, context.spec.score.match
        require_device(self._device)
        self._selected: Selected
        self._computed, self._engine, self._miss = 0, "", ""

    def select(self) -> Manifest:
        manifest = self._context.store.read()
        outputs = manifest.version(_live(self._context, manifest)).output_columns
        self._selected = select_rows(self._context, self._workspace, manifest, outputs)
        return manifest

    def complete_outputs(self, number: int) -> None:
        store, workspace = self._context.store, self._workspace
        with store.lock(f"outputs-v{number}"):
            while True:
                version = store.read().version(number)
                pending = stage_pending(workspace, version)
                if not pending.rows and not version.unchecked:
                    return
                scorer = Scorer(store.folder / version.folder, self._device)
                with scorer.open_engine(version.engines) as engine:
                    compute(workspace, scorer, engine, number, pending)
                    accepted = accept_or_discard(workspace, scorer, engine, number)
                if accepted:
                    self._computed += pending.rows
                    self._engine = f" on {engine.name}"
                    return
                self._miss = "; int8 did not pass this run's check, so its outputs were redone"

    def publish(self, number: int) -> Outcome:
        self.complete_outputs(number)
        publish(self._workspace, self._selected, number, self._match)
        rows = self._selected.rows
        scored = f"{self._computed:,} texts scored{self._engine}{self._miss}"
        summary = f"{rows:,} rows from version {number}; {scored}"
        return Outcome(summary, rows_in=rows, rows_computed=self._computed)
