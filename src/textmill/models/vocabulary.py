"""Tokenizers in BERT's layout, from a list of pieces or learned from texts."""

from collections.abc import Iterable
from typing import Any

from tokenizers import (
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)
from transformers import PreTrainedTokenizerFast

from textmill.errors import UserError

_SPELLINGS = {
    "pad": ("[PAD]", "<pad>"),
    "unk": ("[UNK]", "<unk>"),
    "cls": ("[CLS]", "<s>"),
    "sep": ("[SEP]", "</s>"),
    "mask": ("[MASK]", "<mask>"),
}
# Thai has no spaces between words, and the usual limit of 100 would make a phrase unknown.
_LONGEST_WORD = 300


def with_special(pieces: list[str]) -> list[str]:
    """With the special tokens that are missing at the end."""
    return pieces + [each[0] for each in _SPELLINGS.values() if set(each).isdisjoint(pieces)]


def _special(pieces: Iterable[str]) -> dict[str, str]:
    known, found = set(pieces), {}
    for role, spellings in _SPELLINGS.items():
        if known.isdisjoint(spellings):
            raise UserError(f"The vocabulary has no line {' or '.join(spellings)}.")
        found[role] = next(each for each in spellings if each in known)
    return found


def _finish(tokenizer: Any) -> PreTrainedTokenizerFast:
    ids = tokenizer.get_vocab()
    special = _special(ids)
    ends = [(special[role], ids[special[role]]) for role in ("sep", "cls")]
    tokenizer.post_processor = processors.BertProcessing(*ends)
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        model_input_names=["input_ids", "token_type_ids", "attention_mask"],
        **{f"{role}_token": token for role, token in special.items()},
    )


def _wordpiece(ids: dict[str, int], unknown: str, lowercase: bool) -> Any:
    tokenizer = Tokenizer(
        models.WordPiece(ids, unk_token=unknown, max_input_chars_per_word=_LONGEST_WORD)
    )
    # Accents and tone marks tell words apart.
    steps = [
        normalizers.NFC(),
        normalizers.BertNormalizer(strip_accents=False, lowercase=lowercase),
    ]
    tokenizer.normalizer = normalizers.Sequence(steps)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.decoder = decoders.WordPiece()
    return tokenizer


def _ids(pieces: list[str]) -> dict[str, int]:
    return {piece: line for line, piece in enumerate(pieces)}


def wordpiece(pieces: list[str], lowercase: bool) -> PreTrainedTokenizerFast:
    return _finish(_wordpiece(_ids(pieces), _special(pieces)["unk"], lowercase))


def lookup(pieces: list[str]) -> PreTrainedTokenizerFast:
    """For texts that the preparation has already split into pieces."""
    tokenizer = Tokenizer(models.WordLevel(_ids(pieces), _special(pieces)["unk"]))
    tokenizer.pre_tokenizer = pre_tokenizers.Split(" ", "removed")
    return _finish(tokenizer)


def learn(kind: str, size: int, lowercase: bool, texts: Iterable[str]) -> PreTrainedTokenizerFast:
    special = with_special([])
    trainer: Any
    settings: Any = {"vocab_size": size, "special_tokens": special, "show_progress": False}
    if kind == "wordpiece":
        tokenizer, trainer = (
            _wordpiece({}, "[UNK]", lowercase),
            trainers.WordPieceTrainer(**settings),
        )
    else:
        tokenizer = Tokenizer(models.Unigram())
        steps = [normalizers.Nmt(), normalizers.NFC(), *[normalizers.Lowercase()] * lowercase]
        tokenizer.normalizer = normalizers.Sequence(steps)
        words = [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence(words)
        tokenizer.decoder = decoders.Metaspace()
        trainer = trainers.UnigramTrainer(unk_token="[UNK]", **settings)
    try:
        tokenizer.train_from_iterator(texts, trainer)
    except UserError:
        raise
    except Exception as error:  # The library raises nothing more specific.
        raise UserError(f"Cannot learn a vocabulary of {size:,} pieces: {error}") from error
    return _finish(tokenizer)
