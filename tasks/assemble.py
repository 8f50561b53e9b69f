"""Joins a base model with the tokenizer and the text preparation that the pipeline gives it."""

import shutil
from collections.abc import Iterable
from pathlib import Path

import transformers

from textmill.errors import UserError
from textmill.models import preparation, vocabulary
from textmill.models.pieces import load_sentencepiece, read_vocabulary
from textmill.models.preparation import Preparation, Recipe, is_code
from textmill.models.pretrained import Pretrained, load_tokenizer
from textmill.spec.modelling import Vocabulary
from textmill.tasks import base
from textmill.tasks.context import Context

_USUAL_POSITIONS = 512


def open_base(context: Context, words: Path | None) -> Pretrained:
    """`words` is a folder that `write_words` made, if the pipeline needs one."""
    spec, origin = context.spec, base.model_origin(context)
    if not origin:
        assert spec.train and words
        return Pretrained(words, str(spec.model), seed=spec.train.seed)
    folder = origin.fetch()
    if not words:
        _require_trust(context, folder, spec.model.name)
    return Pretrained(folder, str(spec.model), words)


def open_untrained(context: Context, scratch: Path) -> Pretrained:
    """The base, where no vocabulary has to be learned."""
    words = scratch / "words" if base.fetch(context).words else None
    if words:
        write_words(context, words, ())
    return open_base(context, words)


def _require_trust(context: Context, folder: Path, name: str | None) -> None:
    steps = list(filter(is_code, Recipe.read(folder).steps))
    if steps and context.spec.prepare is None and not str(name).startswith(base.PIPELINE):
        raise UserError(
            f"{name} prepares texts with the code {', '.join(steps)}. To run that, name it under "
            "`prepare`. `prepare: []` does without."
        )


def write_words(context: Context, folder: Path, texts: Iterable[str]) -> None:
    """The tokenizer, the preparation and, for random weights, the model's shape."""
    spec, wanted = context.spec, base.vocabulary_of(context)
    stored = folder / preparation.FOLDER
    stored.mkdir(parents=True)
    origin = base.tokenizer_origin(context) if wanted else base.model_origin(context)
    name = str(wanted.name if wanted else spec.model)
    if origin and (origin.fetch() / preparation.FOLDER).exists():
        _require_trust(context, origin.fetch(), name)
        shutil.copytree(origin.fetch() / preparation.FOLDER, stored, dirs_exist_ok=True)
    recipe = Recipe.read(folder)
    recipe.steps = recipe.steps if spec.prepare is None else spec.prepare
    for file, path in base.code_files(context).items():
        shutil.copyfile(path, stored / file)
    if wanted and wanted.sentencepiece:
        if wanted.lowercase:
            recipe.steps = [*recipe.steps, "lowercase"]
        recipe.splitting = wanted.splitting
    recipe.write(folder)
    if origin:
        tokenizer = load_tokenizer(origin.fetch(), name)
    else:
        assert wanted
        tokenizer = _new_tokenizer(context, wanted, folder, texts)
    tokenizer.save_pretrained(folder)
    if (shape := spec.model).width:
        transformers.AutoConfig.for_model(
            "bert",
            vocab_size=max(tokenizer.get_vocab().values()) + 1,
            pad_token_id=tokenizer.pad_token_id,
            hidden_size=shape.width,
            intermediate_size=4 * shape.width,
            num_hidden_layers=shape.layers,
            num_attention_heads=shape.heads,
            max_position_embeddings=max(spec.max_length or 0, _USUAL_POSITIONS),
        ).save_pretrained(folder)


def _new_tokenizer(
    context: Context, wanted: Vocabulary, folder: Path, texts: Iterable[str]
) -> transformers.PreTrainedTokenizerFast:
    if wanted.train:
        prepared = map(Preparation(folder).apply_steps, texts)
        return vocabulary.learn(wanted.train, wanted.size, wanted.lowercase, prepared)
    pieces = (
        read_vocabulary(base.named_file(context, wanted.vocabulary)) if wanted.vocabulary else []
    )
    if not wanted.sentencepiece:
        return vocabulary.wordpiece(pieces, wanted.lowercase)
    stored, model = folder / preparation.FOLDER, base.named_file(context, wanted.sentencepiece)
    loaded = load_sentencepiece(preparation.require("sentencepiece", "sentencepiece"), model)
    pieces = pieces or vocabulary.with_special(loaded.id_to_piece(list(range(len(loaded)))))
    shutil.copyfile(model, stored / preparation.SENTENCEPIECE_FILE)
    (stored / preparation.VOCABULARY_FILE).write_text("\n".join(pieces), "utf-8")
    return vocabulary.lookup(pieces)
