"""A user's folder, with a pipeline file and data."""

import csv
import json
import re
import shutil
import subprocess
import sys

import browser
import pytest
import yaml

from textmill import Pipeline
from textmill.spec.load import PipelineFile
from textmill.tasks.context import Context
from textmill.tasks.planner import training_is_due

_OWN_CHARTS = {
    "classify": ["ROC", "Calibration", "Confusion matrix"],
    "multilabel": ["ROC", "Calibration", "Against two baselines"],
    "regress": ["Predictions against labels"],
    "tag": ["Calibration"],
    "embed": ["Distances from a probe text"],
    "pretrain": [],
}


class Project:
    def __init__(self, folder):
        self.folder, self.file = folder, folder / "pipeline.yaml"
        self.warehouse = folder / "warehouse"
        self.stored = self.warehouse / "pipelines" / "p"
        folder.mkdir(parents=True, exist_ok=True)

    def configure(self, **keys):
        """Set keys of the pipeline file. None removes one."""
        before = {"name": "p", "task": "classify", "model": "unused"}
        if self.file.exists():
            before = yaml.safe_load(self.file.read_text())
        spec = {key: value for key, value in (before | keys).items() if value is not None}
        self.file.write_text(
            yaml.safe_dump(json.loads(json.dumps(spec, default=str)), sort_keys=False)
        )
        return self.pipeline

    @property
    def pipeline(self):
        return Pipeline.load(self.file)

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def write_csv(self, name, header, rows, **dialect):
        with self.write(name, "").open("w", newline="", encoding="utf-8") as stream:
            csv.writer(stream, **dialect).writerows([header.split(","), *rows])

    def ingest(self, name, content, **options):
        """Read one file as the source `data`, and return its records."""
        self.write(name, content)
        self.configure(sources={"data": {"path": name, **options}}).ingest()
        return self.records()

    def records(self):
        return self.rows("select * exclude (_file, _row) from data order by _file, _row")

    def rows(self, query):
        table = self.pipeline.sql(query)
        return list(zip(*(column.to_pylist() for column in table.columns), strict=True))

    def column(self, query):
        return [row[0] for row in self.rows(query)]

    def value(self, query):
        return self.column(query)[0]

    def computed(self, stage="score"):
        return self.value(
            f"select rows_computed from runs where stage = '{stage}' order by started_at desc"
        )

    def training_is_due(self):
        """What a scoring flow would wake the training deployment for."""
        return training_is_due(Context(PipelineFile.read(self.file)))

    def try_upkeep(self, where):
        """What a trained pipeline of any task has to manage. `where` picks one scored row."""
        pipeline, status = self.pipeline, self.pipeline.status()
        figures = {each["metric"]: each["value"] for each in pipeline.evaluate().to_pylist()}
        del figures["rows_trained_on"]
        assert figures == pytest.approx(status.metrics["test"], abs=0.05)
        if status.task != "embed":
            assert not pipeline.disagreements(1, 1) and not self.rows("from disagreements")
        assert status.standing.low <= status.standing.value <= status.standing.high
        titles = set(
            re.findall(r'class="chart" role="img" aria-label="(.*?)"', status.report.read_text())
        )
        assert titles >= {"Loss", "Token lengths", *_OWN_CHARTS[status.task]}
        if browser.CHROMIUM:
            with browser.drawn(status.report) as page:
                assert page.locator(".chart").count() == len(titles)
        if status.task == "embed":
            column = PipelineFile.read(self.file).spec.scored_text[0]
            text = self.value(f"select {column} from predictions where status = 'ok'")
            nearest = self.pipeline.sql(f"from nearest_neighbours(predict('{text}'), 2)")
            assert nearest["similarity"][0].as_py() == pytest.approx(1, abs=1e-3)
        assert not self.rows("from drift where alarm") and pipeline.models()["value"][0].is_valid
        assert pipeline.forget(where)["prediction_history"] == 1
        pipeline.score()
        assert pipeline.status().predictions == status.predictions - 1

    def copy_to(self, folder):
        shutil.copytree(self.folder, folder)
        return Project(folder)

    def command(self, name, *arguments, prelude="", **options):
        """The command line, in a process of its own that first runs the Python in `prelude`."""
        return subprocess.run(
            self.command_line(name, *arguments, prelude=prelude),
            capture_output=True,
            text=True,
            timeout=300,
            **options,
        )

    def command_line(self, name, *arguments, prelude=""):
        script = f"import textmill.cli.main\n{prelude}\nraise SystemExit(textmill.cli.main.main())"
        return [sys.executable, "-c", script, name, str(self.file), *arguments]


def stages(runs):
    return [run.stage for run in runs]
