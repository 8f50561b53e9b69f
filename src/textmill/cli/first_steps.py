"""What `init` prints: the data as it was read, the file that it wrote, and what to run next."""

import shlex
from pathlib import Path

from textmill.cli.lines import print_lines
from textmill.tasks.init.profile import Column, Profile

_ROWS_WORTH_A_TRIAL = 1000
_WIDTH = 60


def print_first_steps(found: Profile, output: Path) -> None:
    print(f"Read {found.rows:,} rows, with these columns:")
    print_lines((column.name, _describe(column)) for column in found.columns)
    print(f"\n{output.read_text('utf-8')}")
    file = shlex.quote(str(output))
    print(f"Wrote {output}. Check its guesses, and then:")
    print(f"  textmill plan {file}  # how long it will take")
    if found.rows > _ROWS_WORTH_A_TRIAL:
        print(f"  textmill run {file} --limit 200  # a trial on a few rows")
    print(f"  textmill run {file}")


def _describe(column: Column) -> str:
    values = " ".join(", ".join(column.common).split())
    is_cut = len(values) > _WIDTH or column.distinct > len(column.common)
    return f"{column.distinct:,} distinct: {values[:_WIDTH]}{'…' if is_cut else ''}"
