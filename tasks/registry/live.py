"""Changes the live version."""

import shlex

from textmill.errors import UserError
from textmill.tasks.context import Context
from textmill.warehouse.manifest import Manifest, Verdict, Version


def make_live(manifest: Manifest, number: int) -> None:
    earlier = [*manifest.formerly_live, manifest.live] if manifest.live else manifest.formerly_live
    manifest.formerly_live = [each for each in earlier if each != number]
    manifest.live = number


def why_not_live(context: Context, version: Version) -> str:
    assert version.verdict
    command = f"textmill promote {shlex.quote(str(context.file.path))} {version.version}"
    return (
        f"Version {version.version} is not live ({version.verdict.state}): "
        f"{version.verdict.reason.rstrip('.')}. To use it anyway: {command}"
    )


def stored_version(context: Context, manifest: Manifest, number: int) -> Version:
    """One that a person names."""
    if number not in (numbers := [each.version for each in manifest.versions]):
        raise UserError(f"There is no version {number}. The versions are {numbers}.")
    if not context.has_folder((version := manifest.version(number)).folder):
        raise UserError(f"The folder of version {number} was removed.")
    if not context.fits(version):
        raise UserError(f"Version {number} is for another `task` or number of `text` columns.")
    return version


def promote(context: Context, number: int) -> None:
    with context.store.lock("promote"), context.store.commit() as manifest:
        version = stored_version(context, manifest, number)
        if manifest.live == number:
            return
        if manifest.live and manifest.live > number:
            reason = f"a person chose version {number}"
            manifest.version(manifest.live).verdict = Verdict(state="rolled back", reason=reason)
        version.verdict = Verdict(state="promoted", reason="a person chose it")
        make_live(manifest, number)


def roll_back(context: Context) -> None:
    with context.store.lock("promote"), context.store.commit() as manifest:
        if not (earlier := rollback_target(context, manifest)) or not manifest.live:
            raise UserError("There is no earlier live version to roll back to.")
        if (version := stored_version(context, manifest, earlier)).rolled_back:
            version.verdict = Verdict(state="promoted", reason="a person went back to it")
        reason = f"a person went back to version {earlier}"
        manifest.version(manifest.live).verdict = Verdict(state="rolled back", reason=reason)
        manifest.formerly_live.remove(earlier)
        manifest.live = earlier


def rollback_target(context: Context, manifest: Manifest) -> int | None:
    earlier = map(manifest.version, manifest.formerly_live[::-1])
    return next((each.version for each in earlier if context.has_folder(each.folder)), None)
