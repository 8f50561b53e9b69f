"""Failures that textmill explains in one message."""

import difflib
from collections.abc import Iterable


class TextmillError(Exception):
    """A failure with a known cause."""


class UserError(TextmillError):
    """A mistake in the pipeline file, the data or the command. Trying again will not help."""


class PassingError(TextmillError):
    """A fault that may be gone in a minute, such as a failed download. Flows try again."""


def did_you_mean(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str:
    """A sentence that names the nearest choice, or nothing when none is near."""
    nearest = difflib.get_close_matches(word, list(choices), n=1, cutoff=cutoff)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""
