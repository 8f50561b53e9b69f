"""`hf://` paths, against a stand-in for the hub's API on loopback."""

import hashlib
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlparse

import pytest

REPOSITORY = "datasets/acme/reviews"


@pytest.fixture
def hub():
    """The repository's files, the names that were downloaded, and a client's environment."""
    files, downloaded = {}, []

    def entry(name):
        digest = hashlib.sha1(files[name]).hexdigest()
        return {"type": "file", "path": name, "size": len(files[name]), "oid": digest}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            path, body = unquote(urlparse(self.path).path), None
            if path.startswith(f"/{REPOSITORY}/resolve/main/"):
                downloaded.append(path.split("/main/")[1])
                body = files[downloaded[-1]]
            elif path.startswith(f"/api/{REPOSITORY}/tree/"):
                body = json.dumps([entry(name) for name in files]).encode()
            elif path.startswith(f"/api/{REPOSITORY}"):
                body = json.dumps({"id": "acme/reviews"}).encode()
            self.send_response(404 if body is None else 200)
            if body is None:
                self.send_header("X-Error-Code", "RepoNotFound")
            self.send_header("Content-Length", str(len(body or b"")))
            self.end_headers()
            self.wfile.write(body or b"")

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield (
            files,
            downloaded,
            os.environ | {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}"},
        )
        server.shutdown()


def test_only_new_files_are_downloaded(project, hub):
    files, downloaded, environment = hub
    files |= {"a.csv": b"text\none\n", "README.md": b"hello"}
    project.configure(sources={"data": f"hf://{REPOSITORY}/*.csv"})
    assert project.command("ingest", env=environment).returncode == 0
    files["b.csv"] = b"text\ntwo\n"
    assert project.command("ingest", env=environment).returncode == 0
    assert (project.records(), downloaded) == ([("one",), ("two",)], ["a.csv", "b.csv"])


def test_a_missing_repository_is_named(project, hub):
    project.configure(sources={"data": "hf://datasets/acme/nothing/a.csv"})
    result = project.command("ingest", env=hub[2])
    assert result.returncode == 2 and "acme/nothing" in result.stderr
