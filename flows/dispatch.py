"""Decides whether a command is a Prefect flow run. Prefect is imported only if it may be."""

import os
from pathlib import Path

from textmill.errors import TextmillError
from textmill.flows.attend import attended
from textmill.flows.served import served_at
from textmill.spec.load import PipelineFile
from textmill.tasks import retraining
from textmill.tasks.context import Context
from textmill.tasks.executor import StageRun, execute, has_night_to_save
from textmill.tasks.planner import Goal, plan, stages_of


def reach(file: PipelineFile, goal: Goal, limit: int | None) -> list[StageRun]:
    if limit is None and _is_reached(file, goal):
        return []
    # The embedded server takes longer to start than most nights and trials take.
    worth_a_server = goal in ("run", "train", "retrain") and limit is None
    served = served_at(Context(file).store)
    if worth_a_server or served or _may_have_server():
        from textmill.flows.launch import find_server, run_flow

        try:
            server = find_server(served, start=worth_a_server)
        except TextmillError:
            with attended(file, goal, limit):
                raise
        if server is not None:
            return run_flow(server, file.path, goal, limit)
    with attended(file, goal, limit) as context:
        return execute(context, goal)


def _is_reached(file: PipelineFile, goal: Goal) -> bool:
    with attended(file, goal) as context:
        if goal == "retrain" and stages_of(context, goal):
            retraining.request(context)
        try:
            if plan(context, goal):
                return False
        except TextmillError:
            if not has_night_to_save(context, goal):
                raise
            return False
        if "train" in stages_of(context, goal):
            retraining.settle_if_unchanged(context)
        return True


def prefect_home() -> Path:
    """Without importing Prefect."""
    return Path(os.environ.get("PREFECT_HOME", "~/.prefect")).expanduser()


def _may_have_server() -> bool:
    """False only if none of the places that Prefect reads its settings from could name one."""
    home = prefect_home()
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
