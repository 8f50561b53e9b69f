"""The promote stage: make the version that the pipeline file describes the live one."""

from textmill.tasks import addresses
from textmill.tasks.context import Context, Outcome


def run(context: Context) -> Outcome:
    version = addresses.wanted_version(context, context.store.read())
    assert version
    with context.store.commit() as manifest:
        manifest.live = version.version
    return Outcome(f"version {version.version} is live")
