"""The commands. Results go to standard output, progress and logs to standard error."""

from __future__ import annotations

import json
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import App, Group, Parameter, validators

from textmill.errors import UserError
from textmill.progress import printable

if TYPE_CHECKING:
    import pyarrow as pa

    from textmill.pipeline import Pipeline
    from textmill.tasks.executor import StageRun

app = App(
    name="textmill",
    help="Turn raw text into a fine-tuned encoder and a SQL table of predictions.",
    help_epilogue="Start with `textmill init DATA.csv`, and then `textmill run pipeline.yaml`.",
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)

_START, _STAGES, _ASK, _VERSIONS, _OPERATE = map(
    Group.create_ordered, ("Start", "One part of a run", "Ask", "Model versions", "Operate")
)

_USUAL_FILE = Path("pipeline.yaml")

File = Annotated[Path, Parameter(help="The pipeline file.")]
Format = Annotated[Literal["table", "csv", "json"], Parameter(help="How to print the rows.")]
Limit = Annotated[
    int | None, Parameter(help="A trial on this many rows of each source. The real tables stay.")
]
DryRun = Annotated[bool, Parameter(help="Only show what would go.", negative=())]
Trial = Annotated[bool, Parameter(help="Use the last trial made with --limit.", negative=())]


def _load(file: Path, trial: bool = False) -> Pipeline:
    # Imported only now, so that --help is quick.
    from textmill.pipeline import Pipeline

    pipeline = Pipeline.load(file)
    return pipeline.trial if trial else pipeline


def _summarize(file: Path, stages: list[StageRun], limit: int | None = None) -> None:
    from textmill.cli.summary import print_summary

    trial = limit is not None
    print_summary(file, stages, _load(file, trial).status(), trial)


@app.command(group=_START)
def init(
    data: Annotated[str, Parameter(help="A file, a folder, a glob or an archive.")],
    /,
    *,
    score: Annotated[
        str | None, Parameter(help="Where the rows to score arrive, in the same form.")
    ] = None,
    output: Annotated[Path, Parameter(alias="-o", help="Never overwritten.")] = _USUAL_FILE,
    encoding: Annotated[str, Parameter(help="Of the data.")] = "utf-8",
) -> None:
    """Look at labelled data, and write a commented pipeline file that runs as it is."""
    from textmill.cli.first_steps import print_first_steps
    from textmill.tasks.init.write import write_pipeline

    print_first_steps(write_pipeline(data, score, output, encoding), output)


@app.command(group=_START)
def run(file: File, /, *, limit: Limit = None) -> None:
    """Do everything that is out of date: ingest, features, train, export, promote, score."""
    _summarize(file, _load(file).run(limit), limit)


@app.command(group=_STAGES)
def ingest(file: File, /, *, limit: Limit = None) -> None:
    """Read new and changed files into the warehouse."""
    _summarize(file, _load(file).ingest(limit), limit)


@app.command(group=_STAGES)
def train(file: File, /, *, limit: Limit = None) -> None:
    """Ingest, then train, export and promote a model if one is due."""
    _summarize(file, _load(file).train(limit), limit)


@app.command(group=_STAGES)
def score(file: File, /, *, limit: Limit = None) -> None:
    """Ingest, then score what is new with the live model. This never trains."""
    _summarize(file, _load(file).score(limit), limit)


@app.command(group=_STAGES)
def deliver(file: File, /) -> None:
    """Compare each place of `score.write_to` with all predictions, and mend what differs."""
    _summarize(file, _load(file).deliver())


@app.command(group=_START)
def plan(file: File, /) -> None:
    """Show what `run` would do and why, changing nothing."""
    from textmill.cli.summary import print_plan

    print_plan(_load(file).plan())


@app.command(group=_START)
def status(file: File, /, *, format: Literal["text", "json"] = "text") -> int:
    """Show the live model, the runs and the backlog. It exits with 1 if something is wrong."""
    from textmill.cli.summary import print_status

    pipeline = _load(file)
    print_status(pipeline.name, pipeline.status(), health := pipeline.health(), format)
    return int(not health.healthy)


@app.command(group=_STAGES)
def retrain(file: File, /) -> None:
    """Train now, whatever the `retrain` rules say, unless the training data is unchanged."""
    _summarize(file, _load(file).retrain())


@app.command(group=_VERSIONS)
def models(file: File, /, *, format: Format = "table") -> None:
    """List the model versions, with their main metric and why each is live or not."""
    _print_table(_load(file).models(), format)


@app.command(group=_VERSIONS)
def promote(file: File, version: int, /) -> None:
    """Make a version the live one, whatever its verdict, and publish its predictions."""
    _summarize(file, _load(file).promote(version))


@app.command(group=_VERSIONS)
def rollback(file: File, /) -> None:
    """Return to the version that was live before, and publish its predictions."""
    _summarize(file, _load(file).rollback())


@app.command(group=_ASK, version_flags=[])
def evaluate(
    file: File,
    /,
    *,
    model: Annotated[
        list[int] | None,
        Parameter(
            name="--version", help="Default: the live one. Repeat it for several.", negative=()
        ),
    ] = None,
    rows: Annotated[
        str | None, Parameter(name="--from", help="A source or a SELECT. Default: the test rows.")
    ] = None,
    against: Annotated[
        int | None, Parameter(help="Show the texts on which this version answers otherwise.")
    ] = None,
    format: Format = "table",
) -> None:
    """Measure model versions on labelled rows, or show where two of them disagree."""
    pipeline, versions = _load(file), model or []
    if against is None:
        _print_table(pipeline.evaluate(*versions, rows=rows), format)
    elif len(versions) > 1:
        raise UserError("--against compares with one --version.")
    else:
        _print_table(pipeline.disagreements(next(iter(versions), None), against, rows), format)


@app.command(group=_OPERATE)
def serve(
    *files: File,
    host: Annotated[str, Parameter(help="Any but loopback needs a password.")] = "127.0.0.1",
    port: int = 4200,
) -> None:
    """Run a Prefect server with its UI, and these pipelines' schedules and triggers."""
    from textmill.flows.serve import serve

    serve(_at_least_one(files), host, port)


@app.command(group=_OPERATE)
def deploy(
    *files: File,
    train_pool: Annotated[str, Parameter(help="The work pool for training.")] = "textmill-gpu",
    score_pool: Annotated[str, Parameter(help="The work pool for scoring.")] = "textmill-cpu",
) -> None:
    """Register these pipelines' schedules and triggers on the server at PREFECT_API_URL."""
    from textmill.spec.load import PipelineFile

    read = [PipelineFile.read(file) for file in _at_least_one(files)]

    from textmill.flows.deployments import Workers, deploy
    from textmill.flows.launch import require_server

    require_server()
    for each in deploy(read, Workers(train_pool, score_pool)):
        print(each)


def _at_least_one(files: tuple[Path, ...]) -> tuple[Path, ...]:
    if not files:
        raise UserError("Name at least one pipeline file.")
    return files


job = App(
    name="job", group=_OPERATE, help="Train on a machine that shares no disk with the warehouse."
)
app.command(job)
Folder = Annotated[Path, Parameter(help="The job's folder.")]


@job.command(name="export")
def export_job(file: File, folder: Folder, /) -> None:
    """Ingest, tokenize, and write all that the training needs to a new folder."""
    _load(file).export_job(folder)
    print(f"Wrote {folder}. Train it with: textmill job run {shlex.quote(str(folder))}")


@job.command(name="run")
def run_job(
    folder: Folder,
    /,
    *,
    devices: Annotated[
        int | None, Parameter(help="Default: `train.devices`.", validator=validators.Number(gte=1))
    ] = None,
) -> None:
    """Train a job, by itself or under torchrun. It needs no Prefect, DuckDB or network."""
    from textmill.tasks.train.run_job import run_job

    if summary := run_job(folder, devices):
        print(f"{summary}. Take it back with: textmill job import FILE {shlex.quote(str(folder))}")


@job.command(name="import")
def import_job(file: File, folder: Folder, /) -> None:
    """Make a finished job's model a new version, which then faces the usual promotion."""
    _summarize(file, _load(file).import_job(folder))


@app.command(group=_OPERATE)
def doctor(
    file: Annotated[Path | None, Parameter(help="To check its warehouse too.")] = None, /
) -> int:
    """Show devices, libraries, Prefect and the warehouse. It exits with 1 if something is wrong."""
    from textmill.cli.doctor import print_findings

    return print_findings(file)


@app.command(group=_OPERATE)
def gc(
    file: File,
    /,
    *,
    keep_versions: Annotated[
        int | None, Parameter(help="Also remove unused model versions but the latest so many.")
    ] = None,
    dry_run: DryRun = False,
) -> None:
    """Free old checkpoints, caches and superseded parts."""
    freed = _load(file).gc(keep_versions, dry_run)
    sizes = [f"{size / 1e6:,.1f} MB of {kind}" for kind, size in freed.items() if size]
    print(f"{'Would free' if dry_run else 'Freed'} {', '.join(sizes) or 'nothing'}.")


@app.command(group=_OPERATE)
def forget(
    file: File,
    /,
    *,
    where: Annotated[str, Parameter(help="A SQL condition on the columns of a source.")],
    source: Annotated[str | None, Parameter(help="Default: each that has those columns.")] = None,
    dry_run: DryRun = False,
) -> None:
    """Erase records from every table and cache, for good. Your own files stay as they are."""
    erased = _load(file).forget(where, source, dry_run)
    counts = [f"{rows:,} from {table}" for table, rows in erased.items()]
    print(printable(f"Rows {'that would be ' * dry_run}erased: {', '.join(counts)}."))


@app.command(group=_ASK)
def sql(
    file: File,
    query: Annotated[str | None, Parameter(help="Leave it out for a prompt.")] = None,
    /,
    *,
    format: Format = "table",
    trial: Trial = False,
) -> None:
    """Query the warehouse. This pipeline's views need no schema prefix."""
    from textmill.cli.prompt import answer, prompt

    with _load(file, trial).session() as session:
        if query is not None:
            answer(session, query, format)
        elif sys.stdin.isatty():
            prompt(session, format)
        else:
            answer(session, sys.stdin.read(), format)


@app.command(group=_ASK)
def predict(
    file: File,
    /,
    *texts: Annotated[str, Parameter(help="For a model of pairs, two for each pair.")],
    explain: Annotated[
        bool, Parameter(help="Show which words drove each prediction.", negative=())
    ] = False,
    format: Format = "table",
    trial: Trial = False,
) -> None:
    """Try the live model on texts, storing nothing."""
    from textmill.cli.tables import with_words_in_short
    from textmill.spec.load import PipelineFile

    width = len(PipelineFile.read(file).spec.scored_text)
    if not texts or len(texts) % width:
        raise UserError(
            "Give two texts for each pair." if width == 2 else "Give at least one text."
        )
    rows = _load(file, trial).predict(
        [texts[i : i + width] for i in range(0, len(texts), width)], explain
    )
    if format == "table":
        hidden = ("probabilities", "model_version", "engine")
        rows = rows.select([name for name in rows.column_names if name not in hidden])
        rows = with_words_in_short(rows) if explain else rows
    _print_table(rows, format)


@app.command(group=_ASK, version_flags=[])
def report(
    file: File,
    /,
    *,
    output: Annotated[Path | None, Parameter(alias="-o", help="Default: in the warehouse.")] = None,
    model: Annotated[int | None, Parameter(name="--version", help="Default: the live one.")] = None,
    probe: Annotated[
        str | None, Parameter(help="For `embed`: the text to measure distances from.")
    ] = None,
    against: Annotated[
        list[str] | None,
        Parameter(help="A text to measure to. Repeat it for several.", negative=()),
    ] = None,
    trial: Trial = False,
) -> None:
    """Write one HTML page about a model: its quality, its mistakes and its history."""
    print(_load(file, trial).report(output, model, probe, against or ()))


@app.command(group=_ASK)
def tokens(
    file: File,
    /,
    *texts: Annotated[str, Parameter(help="One text, or the two of a pair.")],
    mask: Annotated[
        list[str] | None,
        Parameter(
            help="Hide these pieces or, with none, random ones.", consume_multiple=True, negative=()
        ),
    ] = None,
    format: Format = "table",
) -> None:
    """Show the pieces, ids, segment ids and attention mask that the model is given."""
    _print_table(_load(file).tokens(*texts, mask=mask), format)


@app.command(group=_OPERATE)
def schema(*, format: Literal["json", "markdown"] = "json") -> None:
    """Print the JSON Schema of a pipeline file, for editors, or its reference page."""
    from textmill.spec.reference import json_schema, reference_page

    if format == "json":
        print(json.dumps(json_schema(), indent=1))
    else:
        print(reference_page(), end="")


@app.command(group=_OPERATE)
def completion(shell: Literal["bash", "zsh", "fish"], /) -> None:
    """Print a script that completes textmill's commands. Source it in the shell's start-up file."""
    print(app.generate_completion(shell=shell))


def _print_table(rows: pa.Table, format: str) -> None:
    from textmill.cli.tables import print_rows
    from textmill.warehouse.database import connect

    with connect() as connection:
        print_rows(connection.from_arrow(rows), format)
