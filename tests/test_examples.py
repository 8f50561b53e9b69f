"""Every example on its real data, with a tiny model and a few steps in place of its own."""

import shutil
from pathlib import Path

import pytest
import yaml

from textmill import Pipeline

EXAMPLES = Path(__file__).parent.parent / "examples"
FOLDERS = sorted(path.name for path in EXAMPLES.glob("*/") if path.name != "demo")
TINY = {"layers": 1, "width": 16, "heads": 1}


def shrink(spec):
    if not str(spec["model"]).startswith("pipeline:"):
        spec["model"] = TINY
        if not isinstance(spec.get("tokenizer"), str):
            spec["tokenizer"] = {"train": "wordpiece", "size": 1000}
    train = spec["train"]
    for key in ("from", "validation", "test"):
        if key in train:
            rows = f"({train[key]}\n)" if " " in train[key] else train[key]
            train[key] = f"from {rows} t order by md5(t::varchar) limit 200"
    train.pop("epochs", None)
    train["steps"] = 3
    spec["export"] = {"fidelity": "exact"}
    return spec


@pytest.mark.slow
@pytest.mark.parametrize("name", FOLDERS)
def test_an_example_goes_the_whole_way(request, tmp_path, monkeypatch, name):
    if name != "addresses":
        monkeypatch.setenv("TEXTMILL_DATA", str(request.getfixturevalue("data").resolve()))
    folder = shutil.copytree(
        EXAMPLES / name, tmp_path / name, ignore=shutil.ignore_patterns("warehouse")
    )
    assert (folder / "README.md").exists()
    # Others start from the pre-trained model.
    for path in sorted(
        folder.glob("*.yaml"), key=lambda path: "task: pretrain" not in path.read_text()
    ):
        path.write_text(yaml.safe_dump(shrink(yaml.safe_load(path.read_text()))))
        pipeline = Pipeline.load(path)
        pipeline.run()
        assert len(pipeline.sql("from predictions where status = 'ok'")), path.name
        assert pipeline.plan() == []
