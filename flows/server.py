"""A Prefect server and its workers in one process, with deployments that follow their files."""

import asyncio
import os
import shlex
import signal
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import prefect.server.api
import uvicorn
from prefect import get_client
from prefect.client.schemas.filters import FlowRunFilter
from prefect.server.api.server import create_app
from prefect.states import Cancelled
from prefect.workers.process import ProcessWorker

from textmill.errors import TextmillError
from textmill.flows.deployments import Workers, deploy
from textmill.flows.guard import Guard
from textmill.flows.served import SERVING
from textmill.progress import log
from textmill.spec.load import PipelineFile
from textmill.tasks.context import Context
from textmill.tasks.planner import reason_for, training_is_due

# By default a worker starts two more processes for each run, to fetch code that is already here.
_WORKERS = Workers(
    "training", "scoring", {"command": f"{shlex.quote(sys.executable)} -m prefect.engine"}
)
_RUNS_AT_ONCE = {_WORKERS.train_pool: 1, _WORKERS.score_pool: 4}
_SECONDS_BETWEEN_LOOKS = 1


def run_server(
    files: list[PipelineFile], listener: socket.socket, url: str, loopback_only: bool
) -> None:
    # Until the event loop takes the signals over.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), _api(listener, loopback_only), ExitStack() as claims:
        _follow(files, url, claims)
        for file in files:
            _resume(file)
        log.info("serving at %s; Ctrl-C stops", url)
        # For the runs only. Their tracebacks are in the UI, and the console has one line.
        os.environ["PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL"] = "CRITICAL"
        asyncio.run(_work(files, url, claims))
        _mark_stopped_runs()
    log.info("stopped")


@contextmanager
def _api(listener: socket.socket, loopback_only: bool) -> Iterator[None]:
    collections = Path(prefect.server.api.__file__).parent / "collections_data" / "views"
    app = Guard(create_app(), loopback_only, collections)
    server = uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_graceful_shutdown=2))
    thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
    thread.start()
    try:
        while not server.started:
            if not thread.is_alive():
                raise TextmillError("The Prefect server did not start. Its log is above.")
            time.sleep(0.1)
        yield
    finally:
        server.should_exit = True
        thread.join(20)


def _follow(files: list[PipelineFile], url: str, claims: ExitStack) -> None:
    for each in deploy(files, _WORKERS, only=True):
        log.info("%s", each)
    claims.close()
    for store in {(store := Context(file).store).folder: store for file in files}.values():
        claims.enter_context(store.claim(SERVING, quote(f"{url}/api", safe="")))


def _resume(file: PipelineFile) -> None:
    """Start what was never done, or was cut short. New files wait for their schedule."""
    context, due = Context(file), []
    with suppress(TextmillError):
        manifest = context.store.read()
        model_stages = [reason_for(stage, context, "run") for stage in ("export", "promote")]
        if file.spec.train and (training_is_due(context) or any(model_stages)):
            due.append("train")
        can_score = file.spec.score and (manifest.live or not file.spec.train)
        if can_score and reason_for("score", context, "score"):
            due.append("score")
    with get_client(sync_client=True) as client:
        for goal in due:
            deployment = client.read_deployment_by_name(f"textmill-{goal}/{file.spec.name}")
            client.create_flow_run_from_deployment(deployment.id)


def _mark_stopped_runs() -> None:
    states = {
        "state": {"type": {"any_": ["PENDING", "RUNNING"]}},
        "deployment_id": {"is_null_": False},
    }
    with get_client(sync_client=True) as client:
        for run in client.read_flow_runs(flow_run_filter=FlowRunFilter.model_validate(states)):
            client.set_flow_run_state(
                run.id, Cancelled(message="The server was stopped."), force=True
            )


async def _work(files: list[PipelineFile], url: str, claims: ExitStack) -> None:
    this = asyncio.current_task()
    assert this
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, this.cancel)
    with suppress(asyncio.CancelledError):
        async with asyncio.TaskGroup() as group:
            for pool, limit in _RUNS_AT_ONCE.items():
                worker = ProcessWorker(pool, name=f"serve-{pool}", limit=limit, prefetch_seconds=1)
                group.create_task(worker.start(printer=lambda *_: None))
            group.create_task(_watch(files, url, claims))


async def _watch(files: list[PipelineFile], url: str, claims: ExitStack) -> None:
    """Runs read their file themselves. Only schedules and triggers need to be told of an edit."""
    faults: dict[Path, str] = {}

    def read(file: PipelineFile) -> PipelineFile:
        try:
            return PipelineFile.read(file.path)
        except TextmillError as error:
            if faults.get(file.path) != str(error):
                log.warning("%s", error)
            faults[file.path] = str(error)
            return file

    while True:
        await asyncio.sleep(_SECONDS_BETWEEN_LOOKS)
        if (edited := list(map(read, files))) != files:
            files = edited
            try:
                await asyncio.to_thread(_follow, files, url, claims)
            except TextmillError as error:
                log.warning("The schedules stay as they were: %s", error)
