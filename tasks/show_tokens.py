"""What the model is given for a text: pieces, ids, segments and, if asked, masks."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from textmill.errors import UserError
from textmill.models import framing
from textmill.models.batch import Ints, TokenBatch
from textmill.models.objectives.pretrain.masking import Masker
from textmill.models.tokenizer import Tokenizer
from textmill.tasks import base
from textmill.tasks.assemble import open_base, open_untrained
from textmill.tasks.context import Context


def show_tokens(context: Context, texts: Sequence[str], mask: Sequence[str] | None) -> pa.Table:
    """`mask` names the pieces to hide. With none named, they are chosen as in pre-training."""
    tokenizer = _tokenizer(context)
    if not 1 <= len(texts) <= (2 if tokenizer.rules.long_text == "truncate" else 1):
        raise UserError("Give one text or, unless long texts are read in parts, the two of a pair.")
    windows = framing.split(tokenizer.tokens([tuple(texts)]), tokenizer.rules)
    batch, pieces = windows.batch, pa.array(tokenizer.pieces)
    columns = {"window": batch.row_of_token} if len(batch) > 1 else {}
    columns |= {
        "piece": pieces.take(batch.ids),
        "id": batch.ids,
        "segment": batch.segments,
        "attention_mask": np.ones_like(batch.ids),
    }
    if mask is not None:
        if tokenizer.rules.mask_id is None:
            raise UserError("This tokenizer has no mask token.")
        masker, train = Masker(tokenizer, context.spec.masking), context.spec.train
        rng = None if mask else np.random.default_rng(train.seed if train else 0)
        chosen = masker.choose(batch, rng) if rng else _named(batch, tokenizer, mask)
        masked = masker.hide(batch, chosen, rng)
        columns |= {
            "masked_piece": pieces.take(masked.ids),
            "masked_id": masked.ids,
            "label": masked.marks["label"],
        }
    return pa.table(columns)


def _named(batch: TokenBatch, tokenizer: Tokenizer, wanted: Sequence[str]) -> Ints:
    pieces = [tokenizer.pieces[each] for each in batch.ids]
    if missing := set(wanted) - set(pieces):
        raise UserError(f"The text has the pieces {pieces}, not {min(missing)!r}.")
    return np.flatnonzero(np.isin(pieces, wanted))


def _tokenizer(context: Context) -> Tokenizer:
    """As the pipeline file describes it now."""
    spec, manifest = context.spec, context.store.read()
    prepared, wanted = manifest.training_set, base.vocabulary_of(context)
    with tempfile.TemporaryDirectory() as scratch:
        if spec.train and prepared and prepared.base == base.identify(context, manifest):
            words = prepared.words_folder
            pretrained = open_base(context, context.store.folder / words if words else None)
            length = prepared.max_length
        elif wanted and wanted.train:
            raise UserError("The vocabulary has not been learned yet. Run `textmill train` first.")
        else:
            pretrained = open_untrained(context, Path(scratch))
            length = pretrained.usual_length
        return pretrained.tokenizer(pretrained.tokenization(spec, spec.max_length or length))
