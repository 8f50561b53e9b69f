"""What a source's columns are to the pipeline: texts, keys, labels, or parts of a query."""

from textmill.tasks.context import Context


def text_columns(context: Context) -> list[str]:
    spec = context.spec
    embedded = spec.embedded_text[:2] if spec.task == "embed" else []
    return [*spec.text, *spec.scored_text, *embedded]


def kept_as_written(context: Context, source: str) -> list[str]:
    """Texts and keys, which are never read as numbers or dates."""
    score, keys = context.spec.score, list(context.spec.sources[source].key)

    def is_read_by(key: str) -> bool:
        return key in context.selections and source in context.selections[key].sources

    if score and is_read_by("score.from"):
        keys += score.key
    if score and score.match and is_read_by("score.match.against"):
        keys += score.match.key or score.key
        if score.match.text:
            keys.append(score.match.text)
    return list(dict.fromkeys([*text_columns(context), *keys]))


def never_decimal(context: Context) -> set[str]:
    """Case-folded names of columns in which 1.0 or 1,2 is not just a number."""
    spec = context.spec
    names = {"regress": [], "embed": spec.embedded_text[2:]}.get(spec.task, spec.label_names)
    return {name.casefold() for name in names}


def used_in_queries(context: Context, source: str) -> set[str]:
    """Case-folded names that queries on the source, or the split, may mean as its columns."""
    train, selections = context.spec.train, context.selections.values()
    names = {name for each in selections if source in each.sources for name in each.mentioned}
    if train and train.split.time:
        names.add(train.split.time)
    if train and context.spec.task in ("regress", "embed"):
        names.update(context.spec.label_names)
    return {name.casefold() for name in names}
