"""The commands. Results go to standard output, progress and logs to standard error."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import App, CycloptsError, Parameter

from textmill.errors import TextmillError, UserError
from textmill.progress import printable

if TYPE_CHECKING:
    from textmill.pipeline import Pipeline

app = App(
    name="textmill",
    help="Turn raw text into a fine-tuned encoder and a SQL table of predictions.",
    result_action="return_value",
)

File = Annotated[Path, Parameter(help="The pipeline file.")]
Format = Annotated[Literal["table", "csv", "json"], Parameter(help="How to print the rows.")]


def _load(file: Path) -> Pipeline:
    # Imported only now, so that --help is quick.
    from textmill.pipeline import Pipeline

    return Pipeline.load(file)


def _work(file: Path, goal: str) -> None:
    from textmill.cli.summary import print_summary

    pipeline = _load(file)
    print_summary(file, getattr(pipeline, goal)(), pipeline.status())


@app.command
def run(file: File, /) -> None:
    """Do everything that is out of date: ingest, features, train, export, promote, score."""
    _work(file, "run")


@app.command
def ingest(file: File, /) -> None:
    """Read new and changed files into the warehouse."""
    _work(file, "ingest")


@app.command
def train(file: File, /) -> None:
    """Ingest, then train, export and promote a model if one is due."""
    _work(file, "train")


@app.command
def score(file: File, /) -> None:
    """Ingest, then score what is new with the live model. This never trains."""
    _work(file, "score")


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
) -> None:
    """Query the warehouse. This pipeline's views need no schema prefix."""
    from textmill.cli.prompt import answer, prompt
    from textmill.warehouse.reading import open_views

    with open_views(_load(file).store) as connection:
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
) -> None:
    """Try the live model on texts, storing nothing."""
    from textmill.cli.tables import print_rows
    from textmill.spec.load import PipelineFile
    from textmill.warehouse.database import connect

    width = len(PipelineFile.read(file).spec.text)
    if not texts or len(texts) % width:
        raise UserError(
            "Give two texts for each pair." if width == 2 else "Give at least one text."
        )
    rows = _load(file).predict([texts[i : i + width] for i in range(0, len(texts), width)])
    if format == "table":
        rows = rows.drop_columns(["probabilities", "model_version", "engine"])
    with connect() as connection:
        print_rows(connection.from_arrow(rows), format)


def main(arguments: list[str] | None = None) -> int:
    try:
        app(arguments, exit_on_error=False)
        sys.stdout.flush()
    except CycloptsError:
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
