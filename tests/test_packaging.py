import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_the_wheel_has_every_file_and_claims_one_name(tmp_path):
    for name in ("src", "flows", "tasks", "sql"):
        ignored = shutil.ignore_patterns("__pycache__", "*.egg-info")
        shutil.copytree(ROOT / name, tmp_path / name, symlinks=True, ignore=ignored)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, tmp_path)
    build = "from setuptools import build_meta; build_meta.build_wheel('dist')"
    subprocess.run([sys.executable, "-c", build], cwd=tmp_path, check=True, capture_output=True)
    names = zipfile.ZipFile(next(tmp_path.glob("dist/*.whl"))).namelist()
    sources = [
        path
        for name in ("src/textmill", "flows", "tasks", "sql")
        for path in (tmp_path / name).rglob("*.*")
    ]
    expected = {
        "textmill/" + str(path.relative_to(tmp_path)).removeprefix("src/textmill/")
        for path in sources
    }
    assert {name for name in names if ".dist-info/" not in name} == expected
