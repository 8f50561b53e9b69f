"""Decides whether a command is a Prefect flow run. Prefect is imported only if it may be."""

import os
from pathlib import Path

from textmill.tasks.context import Context
from textmill.tasks.executor import StageRun, execute
from textmill.tasks.planner import Goal, plan


def reach(context: Context, goal: Goal) -> list[StageRun]:
    has_work = plan(context, goal)
    context.digests.save()
    if not has_work:
        return []
    # The embedded server takes longer to start than most nights take to score.
    worth_a_server = goal in ("run", "train")
    if worth_a_server or _may_have_server():
        from textmill.flows.launch import has_server, run_flow

        if worth_a_server or has_server():
            return run_flow(context.file.path, goal)
    return execute(context, goal)


def _may_have_server() -> bool:
    """False only if none of the places that Prefect reads its settings from could name one."""
    home = Path(os.environ.get("PREFECT_HOME", "~/.prefect")).expanduser()
    profiles = Path(os.environ.get("PREFECT_PROFILES_PATH", home / "profiles.toml")).expanduser()
    markers = {
        profiles: b"PREFECT_API_URL",
        Path(".env"): b"PREFECT_",
        Path("prefect.toml"): b"",
        Path("pyproject.toml"): b"tool.prefect",
    }
    return "PREFECT_API_URL" in os.environ or any(
        path.is_file() and marker in path.read_bytes() for path, marker in markers.items()
    )
