"""Decides whether a command is a Prefect flow run. Prefect is imported only if it may be."""

import os
from pathlib import Path

from textmill.spec.load import PipelineFile
from textmill.tasks.executor import StageRun, execute
from textmill.tasks.planner import Goal, plan
from textmill.tasks.trial import open_context


def reach(file: PipelineFile, goal: Goal, limit: int | None) -> list[StageRun]:
    if limit is None:
        with open_context(file, goal) as context:
            if not plan(context, goal):
                return []
    # The embedded server takes longer to start than most nights and trials take.
    worth_a_server = goal in ("run", "train") and limit is None
    if worth_a_server or _may_have_server():
        from textmill.flows.launch import has_server, run_flow

        if worth_a_server or has_server():
            return run_flow(file.path, goal, limit)
    with open_context(file, goal, limit) as context:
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
