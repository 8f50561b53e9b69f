import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from textmill.models.base import download

ROOT = Path(__file__).parent.parent
FOLDERS = ("src/textmill", "flows", "tasks", "sql")
MODEL = "sentence-transformers/all-MiniLM-L6-v2"


@pytest.fixture
def source(tmp_path):
    folder, ignored = tmp_path / "source", shutil.ignore_patterns("__pycache__", "*.egg-info")
    for name in FOLDERS:
        shutil.copytree(ROOT / name, folder / name, symlinks=True, ignore=ignored)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    return folder


def install(requirement, target):
    """The names of the package's files."""
    alone = ["--no-deps", "--no-build-isolation", "--no-index", "--no-compile", "--target", target]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "--quiet", *alone, requirement], check=True
    )
    assert {path.name for path in target.iterdir() if "dist-info" not in path.name} == {
        "bin",
        "textmill",
    }
    return {str(path.relative_to(target / "textmill")) for path in target.glob("textmill/**/*.*")}


@pytest.mark.slow
def test_installed_elsewhere_it_runs_the_tutorial_and_calls_only_loopback(source, tmp_path):
    paths = (path for name in FOLDERS for path in (source / name).rglob("*.*"))
    expected = {str(path.relative_to(source)).removeprefix("src/textmill/") for path in paths}
    author = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    for step in (["init"], ["add", "."], [*author, "commit", "--message", "All"]):
        subprocess.run(["git", *step], cwd=source, check=True, capture_output=True)
    assert install(f"git+{source.as_uri()}", tmp_path / "from-git") == expected
    build = "from setuptools import build_meta; build_meta.build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    site = tmp_path / "from-wheel"
    assert install(next(source.glob("dist/*.whl")), site) == expected

    work = tmp_path / "work"
    shutil.copytree(
        ROOT / "examples/demo", work / "examples/demo", ignore=shutil.ignore_patterns("warehouse")
    )
    for name in ("flows", "tasks", "sql"):
        (work / name).mkdir()
        (work / name / "__init__.py").write_text("raise SystemExit('the wrong package')")
    # With a folder of that name beside the pipeline file, the model is a local one.
    (work / MODEL).parent.mkdir()
    (work / MODEL).symlink_to(download(MODEL, None))
    commands = "".join(
        re.findall(r"```sh\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.S)
    )
    line = ["bash", "-ec", f"{commands}\npython -c 'import textmill.tasks as t; print(t.__file__)'"]
    if traced := shutil.which("strace"):
        line = [
            traced,
            "-f",
            "--seccomp-bpf",
            "-qq",
            "-e",
            "trace=connect,sendto,sendmmsg",
            "-o",
            tmp_path / "calls",
            *line,
        ]
    search = os.pathsep.join(
        [str(site / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]]
    )
    environment = os.environ | {"PYTHONPATH": f"{work}{os.pathsep}{site}", "PATH": search}
    result = subprocess.run(line, cwd=work, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert (
        result.stdout.splitlines()[-1].startswith(str(site)) and "1 texts scored" in result.stdout
    )
    if not traced:
        pytest.skip("without strace, the connections are unknown")
    called = set(
        re.findall(r'inet_(?:addr\(|pton\(AF_INET6, )"([^"]+)"', (tmp_path / "calls").read_text())
    )
    assert "127.0.0.1" in called and called <= {"127.0.0.1", "::1"}
