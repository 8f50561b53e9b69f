"""Servers on loopback that tests start: `textmill serve`, Dask, and a receiver of webhooks."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import psutil


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def eventually(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if found := condition():
                return found
        time.sleep(0.3)
    raise TimeoutError


@contextmanager
def process_group(line, **options):
    """A process that is killed at the end, with all that it started."""
    with subprocess.Popen(line, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


class Api(httpx.Client):
    def __init__(self, port, **options):
        super().__init__(base_url=f"http://127.0.0.1:{port}/api", timeout=60, **options)

    def request(self, *arguments, **options):
        """The server answers 503 while its SQLite file is busy, and wants the call again."""
        for _ in range(10):
            if (response := super().request(*arguments, **options)).status_code != 503:
                break
            time.sleep(0.5)
        return response

    def all(self, kind, **filters):
        return self.post(f"/{kind}/filter", json=filters).raise_for_status().json()

    def start(self, name, **run):
        deployment = self.get(f"/deployments/name/{name}").raise_for_status().json()
        created = self.post(f"/deployments/{deployment['id']}/create_flow_run", json=run)
        return created.raise_for_status().json()["id"]

    def state(self, run):
        return self.get(f"/flow_runs/{run}").json()["state_type"]


@contextmanager
def serving(home, port, *files, **environment):
    line = [sys.executable, "-m", "textmill", "serve", *map(str, files), "--port", str(port)]
    environment = os.environ | {"PREFECT_HOME": str(home), **environment}
    log = home / "serve.log"
    home.mkdir(exist_ok=True)
    with log.open("w") as stream, process_group(line, env=environment, stderr=stream) as process:
        eventually(lambda: "serving at" in log.read_text() or process.poll() is not None)
        assert process.poll() is None, log.read_text()
        try:
            yield process
        except BaseException:
            print(log.read_text(), file=sys.stderr)
            raise


@contextmanager
def dask(workers, launchers=None, **options):
    """Yield a scheduler's address, and its one-thread workers. Each has its options, by name."""
    from distributed import Client

    port, program = free_port(), [sys.executable, "-m", "dask"]
    address = f"tcp://127.0.0.1:{port}"
    local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:

        def start(line):
            return stack.enter_context(process_group(line, stderr=subprocess.DEVNULL, **options))

        start([*program, "scheduler", "--port", str(port), *local])
        worker = [*program, "worker", address, "--nthreads", "1", *local]
        started = {
            name: start([*(launchers or {}).get(name, ()), *worker, "--name", name, *own])
            for name, own in workers.items()
        }
        with Client(address, timeout=120, set_as_default=False) as client:
            client.wait_for_workers(len(workers), timeout=120)
        yield address, started


def listening(pid):
    """The addresses at which a process and those that it started take connections."""
    found = set()
    with suppress(psutil.Error):
        for each in (parent := psutil.Process(pid), *parent.children(recursive=True)):
            found |= {c.laddr.ip for c in each.net_connections("tcp") if c.status == "LISTEN"}
    return found


@contextmanager
def webhook():
    """A server with its `url`, the JSON that it `received`, and the `status` that it answers."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.received += [body] * (server.status == 200)
            self.send_response(server.status)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/secret-path"
        server.received, server.status = [], 200
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
