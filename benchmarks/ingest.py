"""Ingest time and memory for each format, beside DuckDB's own COPY to Parquet.

Each is a whole process. The rows are AG News articles with an id, a date and a number, and each
text is made distinct. Give sizes in MB as arguments, or formats, to run only those.
"""

import gzip
import os
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

import harness
import openpyxl
import pyarrow as pa
import timing

from textmill import Pipeline
from textmill.warehouse.database import Connection, connect
from textmill.warehouse.queries import literal

BYTES_PER_ROW, ROUNDS = 290, 5
ROWS = """
    select 'n' || i as id, date '2026-01-01' + (i % 365)::int as day, i % 50 / 10 as stars,
        class as label, title || ': ' || body || ' ' || md5(i::varchar)[:8] as text
    from range($rows) t(i) join articles on articles.rowid = hash(i) % 7600
"""
COPIES = {
    "csv": "format csv",
    "tsv": "format csv, delimiter '\t'",
    "jsonl": "format json",
    "json": "format json, array true",
    "parquet": "format parquet",
}
FORMATS = [*COPIES, "csv.gz", "arrow", "duckdb", "sqlite", "txt", "conll"]
_NAMED_FORMATS = ["documents", "wikiextractor"]
SMALL_FORMATS = ["xlsx", *_NAMED_FORMATS]
"""Nobody has a gigabyte of these in one workbook or folder, so only `features.py` times them."""


def make_rows(database: Connection, rows: int) -> None:
    news = literal(harness.data_file("ag_news/test.csv"))
    database.execute(
        f"create table if not exists articles as from read_csv({news}, "
        "header = false, names = ['class', 'title', 'body'])"
    )
    database.execute(f"create or replace table rows as {ROWS}", {"rows": rows})


def pipeline_for(folder: Path, kind: str) -> Path:
    source = {"path": f"data.{kind}"} | ({"format": kind} if kind in _NAMED_FORMATS else {})
    return harness.write_pipeline(folder, model="none", sources={"data": source})


def write(database: Connection, kind: str, path: Path) -> None:
    if kind in COPIES:
        database.execute(f"copy rows to {literal(path)} ({COPIES[kind]})")
    elif kind == "csv.gz":
        write(database, "csv", plain := path.with_suffix(""))
        with plain.open("rb") as source, gzip.open(path, "wb", compresslevel=1) as target:
            shutil.copyfileobj(source, target)
    elif kind == "duckdb":
        database.execute(f"attach {literal(path)} as f; create table f.t as from rows; detach f")
    elif kind in ("txt", "conll"):
        words = "replace(regexp_replace(text, ' +', ' ', 'g'), ' ', e'\\tO\\n') || e'\\tO\\n'"
        lines = f"select {'text' if kind == 'txt' else words} from rows"
        database.execute(f"copy ({lines}) to {literal(path)} (format csv, header false, quote '')")
    elif kind == "xlsx":
        sheet = (book := openpyxl.Workbook(write_only=True)).create_sheet()
        for row in [(rows := database.sql("from rows")).columns, *rows.fetchall()]:
            sheet.append(row)
        book.save(path)
    elif kind == "documents":
        path.mkdir()
        for name, text in database.sql("select id, text from rows").fetchall():
            (path / f"{name}.txt").write_text(text)
    elif kind == "wikiextractor":
        rows = database.sql("select id, text from rows").fetchall()
        article = '<doc id="{0}" url="" title="{0}">\n{1}\n</doc>\n'
        path.write_text("".join(article.format(*row) for row in rows))
    elif kind == "arrow":
        batches = database.sql("from rows").to_arrow_reader(65_536)
        with pa.ipc.new_file(path, batches.schema) as writer:
            for batch in batches:
                writer.write(batch)
    else:
        rows = database.execute("select * replace (day::varchar as day) from rows")
        with closing(sqlite3.connect(path)) as target, target:
            target.execute("create table t (id, day, stars, label, text)")
            while batch := rows.fetchmany(65_536):
                target.executemany("insert into t values (?, ?, ?, ?, ?)", batch)


def timed(peaks: list[float], *arguments: object) -> float:
    os.sync()
    usage = harness.measure_process(*arguments)
    peaks.append(usage.megabytes)
    return usage.seconds


def measure(database: Connection, kind: str, folder: Path) -> list[str]:
    write(database, kind, path := folder / f"data.{kind}")
    file, peaks = pipeline_for(folder, kind), []

    def ingest() -> float:
        shutil.rmtree(folder / "warehouse", ignore_errors=True)
        return timed(peaks, "-m", "textmill", "ingest", file)

    contenders = {"textmill": ingest}
    if kind == "csv":
        copy = f"copy (from {literal(path)}) to {literal(folder / 'peer.parquet')}"
        contenders["DuckDB"] = partial(timed, [], "-c", f"import duckdb; duckdb.sql({copy!r})")
    ours, *peer = timing.medians_in_turns(contenders, ROUNDS if kind == "csv" else 1).values()
    stored = Pipeline.load(file).status().sources["data"]
    assert [(stored,)] == database.sql("select count(*) from rows").fetchall()
    figures = f"{path.stat().st_size / 1e6:,.0f}", f"{ours:.1f}", f"{max(peaks):,.0f}"
    return [kind, *figures, f"{peer[0]:.1f} (ratio {ours / peer[0]:.2f})" if peer else ""]


def main(wanted: list[str]) -> None:
    table = []
    with connect() as database:
        for megabytes in [int(each) for each in wanted if each.isdigit()] or (100, 1000):
            make_rows(database, megabytes * 10**6 // BYTES_PER_ROW)
            for kind in [each for each in wanted if each in FORMATS] or FORMATS:
                with tempfile.TemporaryDirectory() as folder:
                    table.append(measure(database, kind, Path(folder)))
                print(table[-1], file=sys.stderr)
    header = ["format", "file, MB", "seconds", "peak memory, MB", "DuckDB's `COPY`, seconds"]
    timing.print_table(header, table)


if __name__ == "__main__":
    main(sys.argv[1:])
