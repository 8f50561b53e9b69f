"""Brings a pipeline that an earlier format stored up to the current one."""

from textmill.models.folder import ModelInfo
from textmill.progress import log
from textmill.tasks.context import Context
from textmill.tasks.features.labelled import hashed_examples
from textmill.warehouse.manifest import FORMAT_VERSION, Manifest, Verdict
from textmill.warehouse.workspace import Workspace


def make_current(context: Context) -> None:
    """Every command starts with this."""
    if context.store.read().format_version < FORMAT_VERSION:
        try:
            with Workspace.open(context.store) as workspace, workspace.commit() as manifest:
                if manifest.format_version == 1:
                    _to_format_2(context, workspace, manifest)
                manifest.format_version = FORMAT_VERSION
        except PermissionError:
            log.warning("The warehouse is read-only, so it stays in its earlier format.")
    context.store.repair_catalog()


def _to_format_2(context: Context, workspace: Workspace, manifest: Manifest) -> None:
    """In format 1 every version went live, and only the last training's examples were kept."""
    weights = manifest.weights
    for version in (each for each in manifest.versions if context.has_folder(each.folder)):
        version.labels = ModelInfo.read(context.store.folder / version.folder).labels
        if manifest.live and version.version <= manifest.live:
            version.verdict = Verdict(state="promoted", reason="versions were not yet judged")
            if version.version < manifest.live:
                manifest.formerly_live.append(version.version)
        if weights and version.data_fingerprint == weights.training_set.fingerprint:
            examples = workspace.scan(weights.training_set.examples)
            version.known = [workspace.write(hashed_examples(weights, examples))]
