"""Loads the live model while a night's files are still being read."""

from textmill.models.folder import INEXACT, TORCH, graph_path
from textmill.tasks.context import Context


def load_live_model(context: Context) -> None:
    manifest, score = context.store.read(), context.spec.score
    if not manifest.live or not score or score.device == "cuda" or score.cluster:
        return
    from textmill.models.sessions import load_ahead

    version = manifest.version(manifest.live)
    names = [name for name in context.engines_of(version) if name != TORCH]
    # The first exact graph checks the others.
    used = names[: sum(name in INEXACT for name in names) + 1]
    load_ahead([graph_path(context.store.folder / version.folder, name) for name in used])
