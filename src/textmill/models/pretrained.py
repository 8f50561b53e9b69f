"""Reads a model folder with transformers."""

import copy
import inspect
import json
import pickle
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import SafetensorError
from transformers import PreTrainedModel

from textmill.errors import UserError
from textmill.fingerprint import file_digest, fingerprint
from textmill.models import sentence_format
from textmill.models.folder import INFO_FILE, ModelInfo, Tokenization
from textmill.models.network import Network
from textmill.models.objectives import objective_class
from textmill.models.preparation import FOLDER as PREPARATION
from textmill.models.preparation import Recipe
from textmill.models.tokenizer import Tokenizer
from textmill.spec.schema import Spec

_USUAL_MAX_LENGTH = 512
_DAMAGED_WEIGHTS = (SafetensorError, pickle.UnpicklingError, EOFError)


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Hide load reports and bars: we check what they report, and show our own progress."""
    logging = transformers.utils.logging
    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()


def load(loader: Any, folder: Path, name: str, **options: Any) -> Any:
    try:
        with quiet_transformers():
            return loader.from_pretrained(folder, trust_remote_code=False, **options)
    except (OSError, ValueError, ImportError, RuntimeError, *_DAMAGED_WEIGHTS) as error:
        raise UserError(f"Cannot load the model {name}: {error}") from error


def load_tokenizer(folder: Path, name: str) -> Any:
    tokenizer = load(transformers.AutoTokenizer, folder, name)
    # With no vocabulary file, transformers makes a tokenizer that gives [UNK] for every word.
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise UserError(
            f"The model {name} has no tokenizer files. Save them with it, or set `tokenizer`."
        )
    return tokenizer


class Pretrained:
    """An encoder's folder, and the folder of its tokenizer and text preparation."""

    def __init__(
        self, folder: Path, name: str, words: Path | None = None, seed: int | None = None
    ) -> None:
        """With a `seed`, the folder has a shape only, and the weights are random."""
        self.folder, self.name, self.words, self._seed = folder, name, words or folder, seed
        self.config = load(transformers.AutoConfig, folder, name)
        if self.config.is_encoder_decoder:
            raise UserError(f"The model {name} is an encoder-decoder. textmill needs an encoder.")
        self._tokenizer = load_tokenizer(self.words, name)
        self.info = ModelInfo.read(folder) if (folder / INFO_FILE).exists() else None
        """If textmill wrote the folder."""

    @cached_property
    def length_limit(self) -> int:
        """The longest row that the model has positions for."""
        positions = getattr(self.config, "max_position_embeddings", 0)
        if positions <= 0:
            return _USUAL_MAX_LENGTH
        with torch.device("meta"), quiet_transformers():
            skeleton = transformers.AutoModel.from_config(self.config)
        table = getattr(getattr(skeleton, "embeddings", None), "position_embeddings", None)
        # RoBERTa and its kin count positions from the pad id.
        pad_id = getattr(table, "padding_idx", None)
        return int(positions if pad_id is None else positions - pad_id - 1)

    @property
    def usual_length(self) -> int:
        """The length that the model's own library cuts texts at."""
        stated = sentence_format.encoder_settings(self.folder).get("max_seq_length")
        return int(min(stated or self._tokenizer.model_max_length, self.length_limit))

    def tokenization(self, spec: Spec, max_length: int) -> Tokenization:
        tokenizer, outputs_per = self._tokenizer, objective_class(spec.task).outputs_per
        shortest = tokenizer.num_special_tokens_to_add(spec.pairs or spec.next_sentence) + 2
        if not shortest <= max_length <= self.length_limit:
            raise UserError(
                f"max_length is {max_length}, but the model {self.name} takes "
                f"{shortest} to {self.length_limit} tokens."
            )
        if outputs_per == "mask" and tokenizer.mask_token_id is None:
            raise UserError(f"The tokenizer of {self.name} has no mask token to pre-train with.")
        if outputs_per == "token" and (
            not tokenizer.is_fast or Recipe.read(self.words) != Recipe()
        ):
            raise UserError(
                f"Tagging needs each token's place in the text, which the tokenizer or the text "
                f"preparation of {self.name} does not give."
            )
        own = self.info.tokenization.long_text if self.info and not spec.train else "truncate"
        long_text = "windows" if outputs_per == "token" else spec.long_text or own
        usual_prompt = sentence_format.default_prompt(self.folder) if spec.task == "embed" else ""
        prompt = usual_prompt if spec.prompt is None else spec.prompt
        if prompt and long_text == "windows":
            raise UserError(f"Only the first of the `windows` would have the prompt {prompt!r}.")
        lowercase = sentence_format.encoder_settings(self.folder).get("do_lower_case", False)
        prefix, separator, suffix = self._special_tokens()
        return Tokenization(
            pairs=spec.pairs,
            max_length=max_length,
            truncation_side=tokenizer.truncation_side if long_text == "truncate" else "right",
            long_text=long_text,
            outputs_per=outputs_per,
            splits_unspaced=bool(
                spec.train or (self.info and self.info.tokenization.splits_unspaced)
            ),
            prompt=prompt,
            lowercase=lowercase and outputs_per == "row",
            prefix=prefix,
            separator=separator,
            suffix=suffix,
            special_ids=sorted(tokenizer.all_special_ids),
            unknown_id=tokenizer.unk_token_id,
            mask_id=tokenizer.mask_token_id,
        )

    def _special_tokens(self) -> tuple[list[int], list[int], list[int]]:
        """Those before a text, between the two of a pair, and after a text."""

        def around(*texts: str) -> list[list[int]]:
            encoded = self._tokenizer(*texts, return_special_tokens_mask=True)
            runs: list[list[int]] = [[]]
            for token, special in zip(encoded.input_ids, encoded.special_tokens_mask, strict=True):
                if special:
                    runs[-1].append(token)
                else:
                    runs.append([])
            return runs

        single, pair = around("a"), around("a", "a")
        return single[0], [token for run in pair[1:-1] for token in run], single[-1]

    def tokenizer(self, rules: Tokenization) -> Tokenizer:
        return Tokenizer.from_transformers(self._tokenizer, self.words, rules)

    @property
    def tokenizer_fingerprint(self) -> str:
        tokenizer = self._tokenizer
        if tokenizer.is_fast:
            rules = json.loads(tokenizer.backend_tokenizer.to_str())
            rules.update(padding=None, truncation=None)
        else:
            rules = [type(tokenizer).__name__, tokenizer.get_vocab(), repr(tokenizer.init_kwargs)]
        steps = sorted(self.words.glob(f"{PREPARATION}/*"))
        return fingerprint(rules, [(path.name, file_digest(path)) for path in steps])

    def uses_segments(self, model: PreTrainedModel, pairs: bool) -> bool:
        if "token_type_ids" not in inspect.signature(model.forward).parameters:
            return False
        if getattr(self.config, "type_vocab_size", 2) < 2:
            return False
        example = ("a", "b") if pairs else ("a",)
        return any(self._tokenizer(*example).get("token_type_ids", ()))

    def weights(self, loader: Any, **settings: Any) -> tuple[PreTrainedModel, bool]:
        """The model in fp32, and whether the folder has all of its head. `settings` make it new."""
        config = copy.deepcopy(self.config)
        config.update(settings)
        if self._seed is not None:
            torch.manual_seed(self._seed)
            return loader.from_config(config).eval(), False
        options = {"config": config, "dtype": torch.float32, "output_loading_info": True}
        model, report = load(
            loader, self.folder, self.name, ignore_mismatched_sizes=bool(settings), **options
        )
        if (tokens := max(self._tokenizer.get_vocab().values()) + 1) > config.vocab_size:
            raise UserError(
                f"The tokenizer of {self.name} has {tokens:,} ids, "
                f"but its model {config.vocab_size:,}."
            )
        prefix = "" if model.base_model is model else f"{model.base_model_prefix}."
        missing = sorted(
            [*report["missing_keys"], *(each[0] for each in report["mismatched_keys"])]
        )
        for name in missing:
            if name.startswith(prefix) and not name.startswith(f"{prefix}pooler."):
                raise UserError(f"The model {self.name} lacks some of its weights, such as {name}.")
        return model, not missing

    def encoder(self) -> PreTrainedModel:
        return self.weights(transformers.AutoModel)[0]

    def with_head(self, loader: Any, kind: str) -> tuple[PreTrainedModel, list[str]]:
        """The fine-tuned model that the folder holds, and its labels in output order."""
        model, whole = self.weights(loader)
        if not whole:
            raise UserError(
                f"The model {self.name} has no trained {kind} head, so its answers would be "
                "random. Add a `train:` section, or name a fine-tuned model."
            )
        if sorted(self.config.id2label) != list(range(self.config.num_labels)):
            raise UserError(f"The `id2label` of the model {self.name} does not count from 0.")
        labels = [str(self.config.id2label[index]) for index in range(self.config.num_labels)]
        if len(set(labels)) < len(labels):
            raise UserError(f"The model {self.name} has the same name for two classes: {labels}.")
        return model, labels

    def save(self, network: Network, folder: Path, info: ModelInfo) -> None:
        """Write `network` with this model's tokenizer, as an ordinary model folder."""
        self._tokenizer.model_max_length = info.tokenization.max_length
        with quiet_transformers():
            network.save(folder, info)
            self._tokenizer.save_pretrained(folder)
        if (self.words / PREPARATION).exists():
            shutil.copytree(self.words / PREPARATION, folder / PREPARATION)
        info.write(folder)
