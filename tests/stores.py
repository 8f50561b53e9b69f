"""Stores on loopback that tests start: PostgreSQL, S3, and a web server."""

import hashlib
import json
import logging
import os
import shutil
import subprocess
import tempfile
import threading
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote, unquote, urlparse

from servers import free_port

PASSWORD = "s3cr/et@pass word"


def postgres_programs():
    """Their folder, which Debian keeps off the PATH."""
    found = [*Path("/usr/lib/postgresql").glob("*/bin/initdb"), shutil.which("initdb")]
    return next((Path(each).parent for each in found if each), None)


class Database:
    def __init__(self, port, name):
        self.port, self.name = port, name
        self.public = f"postgresql://127.0.0.1:{port}/{name}"
        self.url = self.public.replace("://", f"://tester:{quote(PASSWORD, safe='')}@")

    def __call__(self, *statements):
        """The rows of the last statement, as psql gives them."""
        commands = [part for each in statements for part in ("-c", each)]
        line = [postgres_programs() / "psql", "-XAtq", "-v", "ON_ERROR_STOP=1", self.url, *commands]
        return subprocess.check_output(line, text=True).splitlines()

    def create_another(self):
        self(f"create database {(name := 'db' + uuid.uuid4().hex)}")
        return Database(self.port, name)


@contextmanager
def postgres(durable=False):
    """Yield the first database of a new server."""
    # The server refuses to run as root.
    user, port = "nobody" if os.geteuid() == 0 else None, free_port()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            line = [postgres_programs() / program, "-D", "data", *arguments]
            subprocess.run(line, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        login = "-U", "tester", "-A", "scram-sha-256", "--pwfile", "password"
        run("initdb", *login, "-E", "UTF8", "--locale", "C.UTF-8", "--no-sync")
        options = f"-h 127.0.0.1 -p {port} -k '' -c fsync={'on' if durable else 'off'}"
        run("pg_ctl", "start", "-l", "log", "-o", options)
        try:
            yield Database(port, "postgres")
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


@contextmanager
def _serving(server):
    threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()


@contextmanager
def s3():
    """moto's server, with its `environment`, the `requests` that it got, and `refusing`."""
    from moto.server import create_backend_app
    from werkzeug.serving import make_server

    app = create_backend_app("s3")
    logging.getLogger("werkzeug").setLevel(logging.ERROR)

    def recording(request, respond):
        server.requests.append((request["REQUEST_METHOD"], request["PATH_INFO"]))
        if server.refusing(*server.requests[-1]):
            request["wsgi.input"].read(int(request.get("CONTENT_LENGTH") or 0))
            respond("403 Forbidden", [])
            return [b"<Error><Code>AccessDenied</Code><Message>No.</Message></Error>"]
        return app(request, respond)

    server = make_server("127.0.0.1", 0, recording, threaded=True)
    server.requests, server.refusing = [], lambda *_: False
    server.environment = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.server_port}",
        "AWS_ACCESS_KEY_ID": "AKIATESTINGTESTING00",
        "AWS_SECRET_ACCESS_KEY": "the-secret-access-key",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    with _serving(server):
        yield server


@contextmanager
def web():
    """It serves its `files` by name, also as the objects of Google's API, and notes `downloads`."""

    def described(name):
        size, tag = len(server.files[name]), hashlib.md5(server.files[name]).hexdigest()
        return {"bucket": "b", "name": name, "size": str(size), "generation": str(int(tag[:9], 16))}

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            url, body = urlparse(self.path), None
            name = unquote(url.path).rpartition("/")[2]
            if url.path.endswith("/b/b/o"):
                body = json.dumps({"items": list(map(described, server.files))}).encode()
            elif name in server.files and url.path.startswith("/storage/"):
                body = json.dumps(described(name)).encode()
            elif name in server.files:
                body = server.files[name]
                server.downloads += [name] * (self.command == "GET")
            self.send_response(server.status or (404 if body is None else 200))
            self.send_header("Content-Length", str(len(body or b"")))
            if server.tags and body:
                self.send_header("ETag", f'"{hashlib.md5(body).hexdigest()}"')
            self.end_headers()
            return body or b""

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server, _serving(server):
        server.files, server.downloads, server.status, server.tags = {}, [], None, True
        server.url = f"http://127.0.0.1:{server.server_port}"
        yield server
