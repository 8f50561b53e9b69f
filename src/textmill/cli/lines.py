"""Lines with a title each, as summaries have them."""

from collections.abc import Iterable

from textmill.progress import printable


def print_lines(lines: Iterable[tuple[str, str]]) -> None:
    for title, text in lines:
        print(f"{printable(title):<11} {printable(text)}")
