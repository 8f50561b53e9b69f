"""Answers SQL: one query, or those typed at a prompt."""

import sys
from contextlib import suppress

from textmill.cli.tables import print_rows
from textmill.errors import UserError
from textmill.progress import printable
from textmill.tasks.asking import Session
from textmill.warehouse.reading import explained_errors


def answer(session: Session, query: str, format: str) -> None:
    with explained_errors():
        if (rows := session.ask(query)) is not None:
            print_rows(rows, format)


def prompt(session: Session, format: str) -> None:
    with suppress(ImportError):
        import readline  # noqa: F401 (importing it gives `input` history and editing)

    print("End a query with a semicolon. `show tables;` lists the views. Ctrl-D leaves.")
    query = ""
    while True:
        try:
            query += input("     ... " if query else "textmill> ") + "\n"
            if query.rstrip().endswith(";"):
                query, complete = "", query
                answer(session, complete, format)
        except UserError as error:
            print(printable(str(error)), file=sys.stderr)
        except KeyboardInterrupt:
            query = ""
            print()
        except EOFError:
            return
