"""The promote stage: the version that the pipeline file describes goes live, if it may."""

from textmill.progress import log
from textmill.tasks import addresses
from textmill.tasks.alerts import raise_alert
from textmill.tasks.context import Context, Outcome
from textmill.tasks.registry.gate import judge
from textmill.tasks.registry.live import make_live, why_not_live
from textmill.tasks.report.page import write_report
from textmill.warehouse.workspace import Workspace


def run(context: Context) -> Outcome:
    with context.store.lock("promote"), Workspace.open(context.store) as workspace:
        version = addresses.wanted_version(context, manifest := context.store.read())
        assert version
        verdict = version.verdict or judge(context, workspace, manifest, version)
        with workspace.commit() as latest:
            stored = latest.version(version.version)
            stored.verdict, latest.judged = verdict, version.version
            if verdict.state == "promoted":
                make_live(latest, version.version)
            else:
                raise_alert(context, latest, "promotion", why_not_live(context, stored))
        if context.spec.train:
            _leave_a_report(context, version.version)
    if verdict.state == "promoted":
        return Outcome(f"version {version.version} is live; {verdict.reason}")
    return Outcome(f"version {version.version} is not live ({verdict.state}): {verdict.reason}")


def _leave_a_report(context: Context, number: int) -> None:
    try:
        write_report(context, number=number)
    except Exception as error:
        # Whatever failed, the verdict stands, and the night's scoring is still to come.
        log.warning("The report was not written: %s", error)
