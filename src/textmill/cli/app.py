"""The commands. Results go to standard output, progress and logs to standard error."""

from __future__ import annotations

import io
import os
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import App, CycloptsError, Parameter

from textmill.errors import TextmillError, UserError
from textmill.progress import printable

if TYPE_CHECKING:
    import pyarrow as pa

    from textmill.pipeline import Pipeline

app = App(
    name="textmill",
    help="Turn raw text into a fine-tuned encoder and a SQL table of predictions.",
    result_action="return_value",
)

File = Annotated[Path, Parameter(help="The pipeline file.")]
Format = Annotated[Literal["table", "csv", "json"], Parameter(help="How to print the rows.")]
Limit = Annotated[
    int | None, Parameter(help="A trial on this many rows of each source. The real tables stay.")
]
Trial = Annotated[bool, Parameter(help="Use the last trial made with --limit.", negative=())]


def _load(file: Path, trial: bool = False) -> Pipeline:
    # Imported only now, so that --help is quick.
    from textmill.pipeline import Pipeline

    pipeline = Pipeline.load(file)
    return pipeline.trial if trial else pipeline


def _work(file: Path, goal: str, limit: int | None) -> None:
    from textmill.cli.summary import print_summary

    stages, trial = getattr(_load(file), goal)(limit), limit is not None
    print_summary(file, stages, _load(file, trial).status(), trial)


@app.command
def init(
    data: Annotated[str, Parameter(help="A file, a folder, a glob or an archive.")],
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o", help="Never overwritten.")] = Path(
        "pipeline.yaml"
    ),
    encoding: Annotated[str, Parameter(help="Of the data.")] = "utf-8",
) -> None:
    """Look at data, and write a commented pipeline file that runs as it is."""
    from textmill.tasks.init.write import write_pipeline

    print(write_pipeline(data, output, encoding))
    print(f"Wrote {output}. Try it with: textmill run {shlex.quote(str(output))} --limit 200")


@app.command
def run(file: File, /, *, limit: Limit = None) -> None:
    """Do everything that is out of date: ingest, features, train, export, promote, score."""
    _work(file, "run", limit)


@app.command
def ingest(file: File, /, *, limit: Limit = None) -> None:
    """Read new and changed files into the warehouse."""
    _work(file, "ingest", limit)


@app.command
def train(file: File, /, *, limit: Limit = None) -> None:
    """Ingest, then train, export and promote a model if one is due."""
    _work(file, "train", limit)


@app.command
def score(file: File, /, *, limit: Limit = None) -> None:
    """Ingest, then score what is new with the live model. This never trains."""
    _work(file, "score", limit)


@app.command
def plan(file: File, /) -> None:
    """Show what `run` would do and why, changing nothing."""
    from textmill.cli.summary import print_plan

    print_plan(_load(file).plan())


@app.command
def status(file: File, /) -> None:
    """Show the stored rows, the live model, its metrics, and what is out of date."""
    from textmill.cli.summary import print_status

    print_status(_load(file))


@app.command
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
    from textmill.warehouse.reading import open_views

    with open_views(_load(file, trial).store) as connection:
        if query is not None:
            answer(connection, query, format)
        elif sys.stdin.isatty():
            prompt(connection, format)
        else:
            answer(connection, sys.stdin.read(), format)


@app.command
def predict(
    file: File,
    /,
    *texts: Annotated[str, Parameter(help="For a model of pairs, two for each pair.")],
    format: Format = "table",
    trial: Trial = False,
) -> None:
    """Try the live model on texts, storing nothing."""
    from textmill.spec.load import PipelineFile

    width = len(PipelineFile.read(file).spec.scored_text)
    if not texts or len(texts) % width:
        raise UserError(
            "Give two texts for each pair." if width == 2 else "Give at least one text."
        )
    rows = _load(file, trial).predict([texts[i : i + width] for i in range(0, len(texts), width)])
    if format == "table":
        hidden = ("probabilities", "model_version", "engine")
        rows = rows.select([name for name in rows.column_names if name not in hidden])
    _print_table(rows, format)


@app.command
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


def _print_table(rows: pa.Table, format: str) -> None:
    from textmill.cli.tables import print_rows
    from textmill.warehouse.database import connect

    with connect() as connection:
        print_rows(connection.from_arrow(rows), format)


def main(arguments: list[str] | None = None) -> int:
    # Texts come in any script, whatever the locale of a cron job says.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        app(arguments, exit_on_error=False)
        sys.stdout.flush()
    except CycloptsError:
        return 2
    except UnicodeEncodeError:
        print("error: an argument is not valid UTF-8 text.", file=sys.stderr)
        return 2
    except BrokenPipeError:
        # The reader, such as `head`, has what it wanted.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (TextmillError, OSError) as error:
        print(f"error: {printable(str(error))}", file=sys.stderr)
        return 2 if isinstance(error, UserError) else 1
    except KeyboardInterrupt:
        print("Interrupted. The next run carries on from the last commit.", file=sys.stderr)
        return 130
    return 0
