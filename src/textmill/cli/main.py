"""Runs a command, and turns its failure into one message and an exit status."""

import io
import os
import sys
from gc import freeze

from cyclopts import CycloptsError

from textmill.cli.app import app
from textmill.errors import TextmillError, UserError
from textmill.progress import printable


def main(arguments: list[str] | None = None) -> int:
    # Texts come in any script, whatever the locale of a cron job says.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        status = app(arguments, exit_on_error=False)
        sys.stdout.flush()
        return status or 0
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


def run_as_process() -> None:
    status = main()
    # Otherwise Python ends by searching all of its libraries' objects for cycles.
    freeze()
    sys.exit(status)
