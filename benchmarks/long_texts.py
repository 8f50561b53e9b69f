"""Test accuracy on IMDB for each way of reading long texts, with 128 tokens at a time."""

import tempfile
from pathlib import Path

import harness
import timing
import yaml

from textmill import Pipeline

EXAMPLE = Path(__file__).parent.parent / "examples/imdb/pipeline.yaml"
SAMPLE = "from {} order by md5(text) limit 1500"

if __name__ == "__main__":
    train = {"from": SAMPLE.format("train"), "test": SAMPLE.format("test"), "method": "probe"}
    keys = yaml.safe_load(EXAMPLE.read_text()) | {"train": train, "export": {"fidelity": "exact"}}
    latest = "from metrics where split = 'test' and metric = 'accuracy'"
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for way in ("truncate", "head_tail", "windows"):
            pipeline = Pipeline.load(
                harness.write_pipeline(Path(folder), **keys | {"name": way, "long_text": way})
            )
            pipeline.train()
            rows.append([way, f"{pipeline.sql(latest)['value'][0].as_py():.1%}"])
    timing.print_table(["`long_text`", "accuracy"], rows)
