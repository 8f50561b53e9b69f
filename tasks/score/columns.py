"""The names that the columns of `score.from` have in a table of predictions."""

from textmill.tasks.context import Context
from textmill.tasks.selection import as_text, named_texts
from textmill.warehouse.queries import identifier

_OUR_COLUMNS = {
    *("status", "truncated"),
    *("model_version", "engine", "scored_at", "_text_hash", "_row_hash", "_entry_hash"),
    *("_position", "file_row_number"),
    *("review_rank", "other_version", "other_prediction", "other_entities"),
}


def free_names(names: list[str], outputs: dict[str, str]) -> dict[str, str]:
    """One that textmill uses too gets the ending `_input`."""
    ours = _OUR_COLUMNS | set(outputs)
    taken, free = ours | {name.lower() for name in names}, {}
    for name in names:
        new = name
        while name.lower() in ours and new.lower() in taken:
            new += "_input"
        free[name] = new
    return free


def input_columns(columns: dict[str, str], outputs: dict[str, str]) -> dict[str, str]:
    """Of a table of predictions: the stored names, by the case-folded ones of `score.from`."""
    ours, found = _OUR_COLUMNS | set(outputs), {}
    for name in (each for each in columns if each not in outputs):
        plain = name.casefold().removesuffix("_input")
        found[name.casefold()] = name
        if plain in ours:
            found[plain] = name
    return found


def has_texts(context: Context, columns: dict[str, str], outputs: dict[str, str]) -> bool:
    """A table that was published under earlier settings may name its texts otherwise."""
    stored = input_columns(columns, outputs)
    return all(name.strip().casefold() in stored for name in context.spec.scored_text)


def stored_text_columns(context: Context, columns: dict[str, str], outputs: dict[str, str]) -> str:
    """A select list for the texts of a table of predictions that has these columns."""
    stored = input_columns(columns, outputs)
    names = [stored[name.strip().casefold()] for name in context.spec.scored_text]
    return named_texts([as_text(identifier(name), columns[name]) for name in names])
