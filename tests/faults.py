"""Nights with faults, beside the same nights without. `benchmarks/fault_run.py` has many."""

import multiprocessing
import os
import random
import resource
import signal
import sys
import threading
from collections import Counter
from contextlib import contextmanager
from typing import get_args

import duckdb
import tiny
from project import Project
from servers import Api, eventually, free_port, serving

from textmill import TextmillError
from textmill.flows.attend import attended
from textmill.spec.load import PipelineFile
from textmill.tasks.executor import execute
from textmill.tasks.planner import Stage

STAGES = get_args(Stage)
ROWS_A_NIGHT = 600
"""Enough for int8 from the start, whose outputs are checked before they count."""
COMPARED = (
    "select * exclude (scored_at) from p.predictions order by id",
    "select * exclude (scored_at) from p.prediction_history order by id, model_version",
    "select * exclude (scored_at) from q.predictions order by id",
    "from p.inbox order by id",
    "from p.labelled order by _file, _row",
    "select version, live, verdict, data_fingerprint, engine from p.models",
    "from p.metrics order by all",
    "from p.live_metrics order by all",
    "select * exclude (measured_at) from p.drift order by measured_at, signal",
)

# A fork of a process that has these loaded starts at once, so a kill lands in textmill's own work.
_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload(
    [
        *("faults", "textmill.tasks.export.version", "textmill.tasks.train.stage", "onnxscript"),
        *("textmill.models.objectives.classify.learning", "torch.onnx._internal.exporter._core"),
        *("transformers.models.bert.modeling_bert", "transformers.models.auto.tokenization_auto"),
    ]
)


def _work(file, goal, pipe, file_size):
    """Tell of each stage, and wait for leave to run it."""

    def announced(stage, step):
        pipe.send(stage)
        pipe.recv()
        return step()

    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    if file_size:
        # Python would leave half a bytecode file for later imports.
        sys.dont_write_bytecode = True
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_size, file_size))
    try:
        with attended(PipelineFile.read(file), goal) as context:
            pipe.send(execute(context, goal, announced))
    except Exception as error:
        pipe.send(
            error if isinstance(error, TextmillError | OSError) else RuntimeError(repr(error))
        )


class Run:
    def __init__(self, file, goal, file_size=None):
        self._pipe, theirs = _PROCESSES.Pipe()
        self.process = _PROCESSES.Process(target=_work, args=(file, goal, theirs, file_size))
        self.process.start()
        theirs.close()
        self.result = None

    def stages(self):
        """Each stage runs once the next one is asked for."""
        while isinstance(message := self._pipe.recv(), str):
            yield message
            self._pipe.send("go")
        self.result = message
        self.process.join()

    def finish(self, stages=None):
        list(stages or self.stages())
        if isinstance(self.result, Exception):
            raise self.result
        return self.result

    def kill_within(self, stage, seconds):
        """Whether the stage was still running by then."""
        later, ended = STAGES[STAGES.index(stage) :], True
        # If it has been completed by now, the stages after it are left for their own kills.
        if next((each for each in self.stages() if each in later), None) == stage:
            self._pipe.send("go")
            ended = self._pipe.poll(seconds)
        self.process.kill()
        self.process.join()
        return not ended


class FaultRun:
    def __init__(self, folder, seed=0):
        self._folder, self._rng, self._night = folder, random.Random(seed), 0
        self.kills, self.faults, self.reads = Counter(), Counter(), 0
        self._texts = tiny.labelled_rows(40_000)
        encoder = tiny.save(folder / "encoder")
        classifier = tiny.save(folder / "classifier", labels=list(tiny.TOPICS))
        self.broken, self.unbroken = (Project(folder / name) for name in ("broken", "unbroken"))
        for project in (self.broken, self.unbroken):
            shared = {"score": {"from": "inbox", "key": "id"}, "export": {"fidelity": "exact"}}
            project.configure(
                name="q", model=classifier, sources={"inbox": "inbox/*.csv"}, **shared
            )
            project.file.rename(project.folder / "other.yaml")
            project.configure(
                model=encoder,
                sources={"labelled": "labelled/*.csv", "inbox": "inbox/*.csv"},
                train={"from": "labelled", "epochs": 3},
                score=shared["score"],
            )

    def _add_files(self, labels):
        start, self._night = self._night * ROWS_A_NIGHT, self._night + 1
        rows = [(start + i, text) for i, (text, _) in enumerate(self._texts[start:][:ROWS_A_NIGHT])]
        # Some are of rows that are scored, and so count in `live_metrics`.
        labelled = self._texts[start:][:40] + self._texts[::-1][start:][: 400 if not start else 40]
        for project in (self.broken, self.unbroken):
            project.write_csv(f"inbox/{self._night:03}.csv", "id,text", rows)
            if labels:
                project.write_csv(f"labelled/{self._night:03}.csv", "text,label", labelled)

    def _with_kills(self, goal, kills):
        """So many in each stage, at a random moment of the time that it takes unbroken."""
        for stage in Run(self.unbroken.file, goal).finish():
            for seconds in sorted(self._rng.uniform(0, stage.seconds) for _ in range(kills)):
                self.kills[stage.stage] += Run(self.broken.file, goal).kill_within(
                    stage.stage, seconds
                )

    def _fill_the_disk(self, goal):
        try:
            Run(self.broken.file, goal, file_size=self._rng.randint(500, 9000)).finish()
        except (TextmillError, OSError):
            self.faults["full disk"] += 1

    def _corrupt_the_caches(self):
        for path in (self.broken.stored / "cache").rglob("*.*"):
            content = bytearray(path.read_bytes())
            content[self._rng.randrange(len(content))] ^= 1
            path.write_bytes(content)
            self.faults["corrupt cache file"] += 1

    def _at_once(self, *files_and_goals):
        runs = [Run(*each) for each in files_and_goals]
        threads = [threading.Thread(target=list, args=[run.stages()]) for run in runs]
        for step in (threading.Thread.start, threading.Thread.join):
            list(map(step, threads))
        for run in runs:
            run.finish(iter(()))
        self.faults["runs at once"] += len(runs)

    def _settle(self, goal):
        other = self.broken.folder / "other.yaml"
        self._at_once((self.broken.file, goal), (self.broken.file, goal), (other, "score"))
        Run(self.unbroken.folder / "other.yaml", "score").finish()

    def night(self, kills):
        self._add_files(labels=False)
        self._fill_the_disk("score")
        self._with_kills("score", kills)
        self._settle("score")

    def night_with_labels(self, kills):
        self._add_files(labels=True)
        if self._night > 1:
            self._with_kills("score", kills)
            Run(self.broken.file, "score").finish()
            self._corrupt_the_caches()
        self._fill_the_disk("run")
        self._with_kills("run", kills)
        self._settle("run")

    def night_during_a_training(self):
        self._add_files(labels=True)
        training = Run(self.broken.file, "train")
        stages = training.stages()
        assert "train" in stages
        Run(self.broken.file, "score").finish()
        training.finish(stages)
        for goal in ("score", "run"):
            Run(self.unbroken.file, goal).finish()
        self._settle("run")
        self.faults["scoring during a training"] += 1

    def night_with_a_killed_server(self):
        """The worker dies with it, in the middle of a run."""
        self._add_files(labels=False)
        port, home, store = free_port(), self._folder / "prefect", self.broken.pipeline.store
        api = Api(port)
        with store.lock("score"), serving(home, port, self.broken.file):
            api.start("textmill-score/p")
            eventually(
                lambda: any(each.name.startswith("score") for each in store.claims("running"))
            )
        with serving(home, port, self.broken.file) as process:
            eventually(lambda: self.broken.pipeline.plan() == [])
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 0
        Run(self.unbroken.file, "score").finish()
        self._settle("score")
        self.faults["killed worker and restarted server"] += 1

    @contextmanager
    def reader(self):
        """A stock client that has to see whole nights from one version, all the time."""
        faults, done, catalog = [], threading.Event(), self.broken.warehouse / "catalog.duckdb"
        rows = (
            "select count(*), count(distinct id), count(distinct model_version) from p.predictions"
        )

        def read():
            shown = 0
            while not done.wait(0.1):
                try:
                    with duckdb.connect() as client:
                        client.execute(f"attach '{catalog}' as w (read_only); use w")
                        ((count, distinct, versions),) = client.sql(rows).fetchall()
                    assert (count % ROWS_A_NIGHT, distinct, versions) == (
                        0,
                        count,
                        1,
                    ) and count >= shown
                    shown, self.reads = count, self.reads + 1
                except (duckdb.Error, AssertionError) as error:
                    # At first there is no table.
                    faults.extend([error] * bool(shown or isinstance(error, AssertionError)))

        (thread := threading.Thread(target=read)).start()
        try:
            yield
        finally:
            done.set()
            thread.join()
        assert not faults and self.reads, faults[:3]

    def compare(self):
        for query in COMPARED:
            assert self.broken.rows(query) == self.unbroken.rows(query), query
        assert self.broken.value("select count(*) from predictions") == self._night * ROWS_A_NIGHT
        assert self.broken.pipeline.health().healthy
