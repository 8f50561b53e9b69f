"""The score stage: compute what is missing, check it, and publish the table."""

from contextlib import ExitStack
from functools import cache, partial

from textmill.errors import UserError
from textmill.extras import require_extra
from textmill.models.gpu import gpu_for
from textmill.models.scorer import Scorer
from textmill.progress import log
from textmill.tasks.context import Context, Outcome
from textmill.tasks.registry.live import why_not_live
from textmill.tasks.score.check import accept_or_discard
from textmill.tasks.score.outputs import compute, stage_pending, unscored
from textmill.tasks.score.publish import publish
from textmill.tasks.score.selected import Selected, require_unique_keys, select_rows
from textmill.warehouse.manifest import Manifest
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
    if manifest.live and context.fits(manifest.version(manifest.live)):
        return manifest.live
    if manifest.judged and context.fits(kept_out := manifest.version(manifest.judged)):
        raise UserError(why_not_live(context, kept_out))
    raise UserError(
        "No live model is for this `task` and number of `text` columns. Run `textmill run`."
    )


def _still_usable(context: Context, manifest: Manifest) -> int | None:
    """The version that readers see, if it may go on scoring during a long re-score."""
    published, score = manifest.published, context.spec.score
    shown = published and manifest.version(published.version)
    if not shown or not context.has_folder(shown.folder) or (score and score.rescore == "new"):
        return None
    return shown.version if shown.is_like(manifest.version(_live(context, manifest))) else None


class _Scoring:
    def __init__(self, context: Context, workspace: Workspace) -> None:
        assert context.spec.score
        self._context, self._workspace = context, workspace
        if context.open_cluster:
            require_extra("cluster")
        elif context.spec.score.device == "cuda":
            gpu_for("cuda")
        self._scorer = cache(lambda folder: Scorer(context.store.folder / folder))
        self._selected: Selected
        self._computed, self._engines, self._miss = 0, dict[str, None](), ""

    def select(self) -> Manifest:
        manifest = self._context.store.read()
        version = manifest.version(_live(self._context, manifest))
        self._selected = select_rows(self._context, self._workspace, manifest, version)
        require_unique_keys(self._workspace, self._selected)
        return manifest

    def complete_outputs(self, number: int) -> None:
        store, workspace = self._context.store, self._workspace
        with store.lock(f"outputs-v{number}"):
            while True:
                version = store.read().version(number)
                pending = stage_pending(workspace, version)
                if not pending.rows and not version.unchecked:
                    return
                scorer = partial(self._scorer, version.folder)
                if pending.rows:
                    compute(self._context, workspace, scorer, version, pending)
                parts = store.read().version(number).unchecked
                missed = accept_or_discard(workspace, scorer, number)
                kept = [
                    part
                    for part in parts[len(version.unchecked) :]
                    if part.engines[0] not in missed
                ]
                self._computed += sum(part.rows for part in kept)
                self._engines |= dict.fromkeys(name for part in kept for name in part.engines)
                if not missed:
                    return
                self._miss = (
                    f"; {missed[0]} did not pass this run's check, so its outputs were redone"
                )

    def publish(self, number: int) -> Outcome:
        self.complete_outputs(number)
        scorer = partial(self._scorer, self._context.store.read().version(number).folder)
        publish(self._context, self._workspace, self._selected, number, scorer)
        rows = self._selected.rows
        engines = f" on {' and '.join(self._engines)}" if self._engines else ""
        scored = f"{self._computed:,} texts scored{engines}{self._miss}"
        summary = f"{rows:,} rows from version {number}; {scored}"
        return Outcome(summary, rows_in=rows, rows_computed=self._computed)
